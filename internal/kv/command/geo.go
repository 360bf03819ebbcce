package command

import (
	"math"
	"strconv"

	"github.com/carpooldb/carpool/internal/kv/geohash"
	"github.com/carpooldb/carpool/internal/kv/resp"
	"github.com/carpooldb/carpool/internal/kv/value"
)

var geoCommands = []command{
	{name: "geoadd", arity: -5, flags: writes | grows, keys: firstArg, run: geoadd},
	{name: "geopos", arity: -2, keys: firstArg, run: geopos},
	{name: "geohash", arity: -2, keys: firstArg, run: geohashes},
	{name: "geodist", arity: -4, keys: firstArg, run: geodist},
	{name: "georadius", arity: -6, flags: writes | grows, keys: geoStoreKeys, run: georadius},
	{name: "georadius_ro", arity: -6, keys: firstArg, run: georadius},
	{name: "georadiusbymember", arity: -5, flags: writes | grows, keys: geoStoreKeys, run: georadiusbymember},
	{name: "georadiusbymember_ro", arity: -5, keys: firstArg, run: georadiusbymember},
	{name: "geosearch", arity: -7, keys: firstArg, run: geosearch},
	{name: "geosearchstore", arity: -8, flags: writes | grows, keys: firstTwo, run: geosearch},
}

var geoStoreKeys = keySpec{first: 1, last: 1, step: 1, find: func(args [][]byte, positions []int) []int {
	for i := 5; i+1 < len(args); i++ {
		if isWord(args[i], "store") || isWord(args[i], "storedist") {
			i++
			positions = append(positions, i)
		}
	}
	return positions
}}

func (c *Call) pointArgs(i int) (p geohash.Point, err error) {
	p.Longitude, err = c.floatArg(i)
	if err != nil {
		return p, err
	}
	p.Latitude, err = c.floatArg(i + 1)
	if err == nil && !p.Valid() {
		err = errorf("invalid longitude,latitude pair %s,%s", appendDecimals(nil, p.Longitude, 6), appendDecimals(nil, p.Latitude, 6))
	}
	return p, err
}

// unitArg parses argument i as a unit of distance, and returns its length in meters.
func (c *Call) unitArg(i int) (float64, error) {
	switch {
	case c.is(i, "m"):
		return 1, nil
	case c.is(i, "km"):
		return 1000, nil
	case c.is(i, "ft"):
		return 0.3048, nil
	case c.is(i, "mi"):
		return 1609.34, nil
	}
	return 0, errorf("unsupported unit provided. please use M, KM, FT, MI")
}

// appendDecimals formats f as C's %f does.
func appendDecimals(dst []byte, f float64, decimals int) []byte {
	if math.IsInf(f, 0) {
		return resp.AppendFloat(dst, f)
	}
	return strconv.AppendFloat(dst, f, 'f', decimals, 64)
}

func (c *Call) geoDistance(distance float64) {
	var buf [32]byte
	c.Bulk(appendDecimals(buf[:0], distance, 4))
}

// geoPosition writes a position. Like Redis, it prints 17 decimals and not the shortest digits.
func (c *Call) geoPosition(score float64) {
	p := geohash.FromScore(score)
	c.Array(2)
	for _, degrees := range [...]float64{p.Longitude, p.Latitude} {
		var buf [32]byte
		text := trimZeros(appendDecimals(buf[:0], degrees, 17))
		if c.V3 {
			c.B = append(append(append(c.B, ','), text...), '\r', '\n')
		} else {
			c.Bulk(text)
		}
	}
}

func geoadd(c *Call) error {
	var o zaddOptions
	first := 2
	for ; c.is(first, "nx") || c.is(first, "xx") || c.is(first, "ch"); first++ {
		o.take(c.args[first])
	}
	if rest := len(c.args) - first; rest == 0 || rest%3 != 0 || o.nx && o.xx {
		return errSyntax
	}
	scores := make([]float64, 0, 16)
	for i := first; i < len(c.args); i += 3 {
		p, err := c.pointArgs(i)
		if err != nil {
			return err
		}
		scores = append(scores, p.Score())
	}
	return c.addScores(o, scores, 3)
}

func geopos(c *Call) error {
	c.Array(len(c.args) - 2)
	return c.replyScores(c.geoPosition, c.NullArray)
}

func geohashes(c *Call) error {
	c.Array(len(c.args) - 2)
	return c.replyScores(func(score float64) { c.Text(geohash.FromScore(score).Text()) }, c.Null)
}

func positionOf(z *value.SortedSet, member []byte) (geohash.Point, bool) {
	score, found := z.Score(member)
	return geohash.FromScore(score), found
}

func geodist(c *Call) (err error) {
	unit := 1.0
	if len(c.args) > 5 {
		return errSyntax
	} else if len(c.args) == 5 {
		unit, err = c.unitArg(4)
		if err != nil {
			return err
		}
	}
	z, err := c.sortedSet(c.args[1])
	from, hasFrom := positionOf(z, c.args[2])
	if to, hasTo := positionOf(z, c.args[3]); hasFrom && hasTo {
		c.geoDistance(geohash.Distance(from, to) / unit)
	} else {
		c.Null()
	}
	return err
}
