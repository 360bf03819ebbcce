// Package geohash converts coordinates to the 52-bit sorted-set scores that Redis uses, and finds the scores near a point. A
// score interleaves the bits of the longitude and the latitude, so each cell of the grid is one range of scores.
package geohash

import "math"

const (
	maxLongitude = 180
	maxLatitude  = 85.05112878 // where the Web Mercator map ends
	finest       = 26          // bits of each coordinate

	earthRadius = 6372797.560856 // meters
	degree      = math.Pi / 180
)

// A Point is in degrees.
type Point struct{ Longitude, Latitude float64 }

// Valid reports whether a point has a score.
func (p Point) Valid() bool {
	return math.Abs(p.Longitude) <= maxLongitude && math.Abs(p.Latitude) <= maxLatitude
}

// Score returns the score of a valid point.
func (p Point) Score() float64 { return float64(p.cell(maxLatitude, finest).hash()) }

// FromScore returns the middle of a score's cell.
func FromScore(score float64) Point {
	hash := uint64(int64(score))
	low, high := cell{x: evenBits(hash >> 1), y: evenBits(hash), bits: finest}.corners()
	return Point{
		Longitude: min((low.Longitude+high.Longitude)/2, maxLongitude),
		Latitude:  min((low.Latitude+high.Latitude)/2, maxLatitude),
	}
}

// Text returns the standard geohash, whose latitudes reach the poles. As in Redis, the eleventh character is always 0.
func (p Point) Text() string {
	const alphabet = "0123456789bcdefghjkmnpqrstuvwxyz"
	hash := p.cell(90, finest).hash()
	text := []byte("00000000000")
	for i := range 10 {
		text[i] = alphabet[hash>>(2*finest-5*(i+1))&31]
	}
	return string(text)
}

// Distance is in meters, along a great circle.
func Distance(a, b Point) float64 {
	across := math.Sin((radians(b.Longitude) - radians(a.Longitude)) / 2)
	from, to := radians(a.Latitude), radians(b.Latitude)
	if across == 0 {
		return earthRadius * math.Abs(to-from)
	}
	up := math.Sin((to - from) / 2)
	haversine := float64(up*up) + float64(math.Cos(from)*math.Cos(to)*across*across)
	return 2 * earthRadius * arcsine(math.Sqrt(min(haversine, 1)))
}

// radians converts degrees. Here and elsewhere in this package, float64 around a product keeps the compiler from fusing it with
// an addition, which would change the result on some processors.
func radians(degrees float64) float64 { return float64(degrees * degree) }

// arcsine is more precise near 1 than math.Asin.
func arcsine(x float64) float64 { return math.Atan2(x, math.Sqrt((1-x)*(1+x))) }

// A cell is one square of a grid that has 1<<bits squares in each direction.
type cell struct {
	x, y uint32
	bits int
}

func (p Point) cell(latitudes float64, bits int) cell {
	index := func(degrees, limit float64) uint32 { return uint32(math.Ldexp((degrees+limit)/(2*limit), bits)) }
	return cell{index(p.Longitude, maxLongitude), index(p.Latitude, latitudes), bits}
}

func (c cell) corners() (low, high Point) {
	edge := func(index uint32, limit float64) float64 {
		return float64(float64(index)/float64(int(1)<<c.bits)*(2*limit)) - limit
	}
	return Point{edge(c.x, maxLongitude), edge(c.y, maxLatitude)}, Point{edge(c.x+1, maxLongitude), edge(c.y+1, maxLatitude)}
}

// moved returns a nearby cell. It wraps around at the edges of the map.
func (c cell) moved(east, north int) cell {
	mask := uint32(1)<<c.bits - 1
	if east != 0 {
		c.x = (c.x + uint32(east)) & mask
	}
	if north != 0 {
		c.y = (c.y + uint32(north)) & mask
	}
	return c
}

func (c cell) hash() uint64 { return spread(c.x)<<1 | spread(c.y) }

// runs[i] has alternate runs of 1<<i ones and zeros.
var runs = [...]uint64{0x5555555555555555, 0x3333333333333333, 0x0f0f0f0f0f0f0f0f, 0x00ff00ff00ff00ff, 0x0000ffff0000ffff, 0xffffffff}

// spread moves each bit to twice its position.
func spread(n uint32) uint64 {
	wide := uint64(n)
	for i := 4; i >= 0; i-- {
		wide = (wide | wide<<(1<<i)) & runs[i]
	}
	return wide
}

// evenBits undoes spread.
func evenBits(wide uint64) uint32 {
	wide &= runs[0]
	for i := range 5 {
		wide = (wide | wide>>(1<<i)) & runs[i+1]
	}
	return uint32(wide)
}
