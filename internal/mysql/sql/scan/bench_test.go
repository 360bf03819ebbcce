package scan

import "testing"

var lookup = []byte("SELECT id, name, `total` FROM shop.orders WHERE id = 1234567 LIMIT 1")

func BenchmarkShapeOfALookup(b *testing.B) {
	var s Statement
	b.ReportAllocs()
	for b.Loop() {
		s.Scan(lookup, mariaDB)
	}
}

func BenchmarkDigestOfALookup(b *testing.B) {
	var digest []byte
	b.ReportAllocs()
	for b.Loop() {
		digest = AppendDigest(digest[:0], lookup, mariaDB)
	}
}
