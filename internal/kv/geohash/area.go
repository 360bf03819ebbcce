package geohash

import (
	"math"
	"slices"
)

// An Area is a circle, or else a box. Lengths are in meters.
type Area struct {
	Center                Point
	IsBox                 bool
	Radius, Width, Height float64
}

// Contains reports whether p is inside the area, and if so its distance from the center.
func (a Area) Contains(p Point) (distance float64, inside bool) {
	if a.IsBox {
		level := Point{a.Center.Longitude, p.Latitude}
		if Distance(level, a.Center) > a.Height/2 || Distance(p, level) > a.Width/2 {
			return 0, false
		}
	}
	distance = Distance(a.Center, p)
	return distance, a.IsBox || distance <= a.Radius
}

// A Span is the scores in [From, To).
type Span struct{ From, To float64 }

// Spans covers the area with the cell of its center and the eight around it. The cells' size and order are the same as in Redis,
// because they decide the order of an unsorted reply.
func (a Area) Spans() []Span {
	low, high := a.bounds()
	center := a.Center.cell(maxLatitude, a.bits())
	if center.bits > 1 && !center.reaches(low, high) {
		center = a.Center.cell(maxLatitude, center.bits-1)
	}
	first, last := center.corners()
	spans := make([]Span, 0, 9)
	for _, step := range [...]struct{ east, north int }{{0, 0}, {0, 1}, {0, -1}, {1, 0}, {-1, 0}, {1, 1}, {-1, 1}, {1, -1}, {-1, -1}} {
		needless := step.north < 0 && first.Latitude < low.Latitude || step.north > 0 && last.Latitude > high.Latitude ||
			step.east < 0 && first.Longitude < low.Longitude || step.east > 0 && last.Longitude > high.Longitude
		hash := center.moved(step.east, step.north).hash()
		shift := 2 * (finest - center.bits)
		span := Span{float64(hash << shift), float64((hash + 1) << shift)}
		if (!needless || center.bits == 1) && !slices.Contains(spans, span) {
			spans = append(spans, span)
		}
	}
	return spans
}

// bounds returns the corners of a box around the area. They may lie beyond the edges of the map.
func (a Area) bounds() (low, high Point) {
	across, up := a.Radius, a.Radius
	if a.IsBox {
		across, up = a.Width/2, a.Height/2
	}
	latitudes := up / earthRadius / degree
	longitudes := across / earthRadius / math.Cos(radians(math.Abs(a.Center.Latitude)+latitudes)) / degree
	return Point{a.Center.Longitude - longitudes, a.Center.Latitude - latitudes},
		Point{a.Center.Longitude + longitudes, a.Center.Latitude + latitudes}
}

// bits estimates the finest grid in which nine cells cover the area.
func (a Area) bits() int {
	const halfEquator = 20037726.37
	reach := a.Radius
	if a.IsBox {
		reach = math.Hypot(a.Width/2, a.Height/2)
	}
	if reach == 0 {
		return finest
	}
	bits := -1
	for ; reach < halfEquator; reach *= 2 {
		bits++
	}
	for _, narrower := range [...]float64{66, 80} {
		if math.Abs(a.Center.Latitude) > narrower {
			bits--
		}
	}
	return min(max(bits, 1), finest)
}

// reaches reports whether the cell's neighbours extend to the bounds.
func (c cell) reaches(low, high Point) bool {
	first, _ := c.moved(-1, -1).corners()
	_, last := c.moved(1, 1).corners()
	return first.Longitude <= low.Longitude && first.Latitude <= low.Latitude && last.Longitude >= high.Longitude && last.Latitude >= high.Latitude
}
