package stripe

import (
	"testing"

	"github.com/boltwork/boltwork/keys"
)

const benchRecords = 200_000

func BenchmarkGet(b *testing.B) {
	l, all := filled(b, benchRecords, Options{}).layout, puts(0, benchRecords, 1, 0).changes
	for i := 0; b.Loop(); i = (i + 7919) % benchRecords {
		if value, _, err := l.Get(all[i].Key); value == nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkScan(b *testing.B) {
	l := filled(b, benchRecords, Options{}).layout
	for b.Loop() {
		var c Cursor
		c.Open(l, false, true)
		n := 0
		err := c.Guard(func() {
			for ok := c.Seek(keys.All()); ok; ok = c.Next() {
				n++
			}
		})
		if c.Close(); n != benchRecords {
			b.Fatal(n, err)
		}
	}
}

func BenchmarkUpdateInPlace(b *testing.B) {
	s, l := filled(b, benchRecords, Options{}), puts(0, benchRecords, 1000, 'b')
	for b.Loop() {
		apply(b, s, l)
	}
}
