package keys

import (
	"bytes"
	"iter"
)

// Bounds cuts the key space into len(Bounds)+1 stripes. Its keys are
// ascending and not empty; each is the first key of a stripe.
type Bounds [][]byte

// Find returns the index of the stripe that holds key.
func (b Bounds) Find(key []byte) int {
	lo, hi := 0, len(b)
	for lo < hi {
		if mid := (lo + hi) / 2; bytes.Compare(b[mid], key) <= 0 {
			lo = mid + 1
		} else {
			hi = mid
		}
	}
	return lo
}

// Stripe returns the range of stripe i.
func (b Bounds) Stripe(i int) Range {
	var r Range
	if i > 0 {
		r.Start = b[i-1]
	}
	if i < len(b) {
		r.End = b[i]
	}
	return r
}

// Cut yields, in ascending order, each stripe that r overlaps and the piece of
// r that lies in it. The pieces tile r exactly.
func (b Bounds) Cut(r Range) iter.Seq2[int, Range] {
	return func(yield func(int, Range) bool) {
		for i := b.Find(r.Start); i <= len(b); i++ {
			piece := r.Intersect(b.Stripe(i))
			if piece.Empty() || !yield(i, piece) {
				return
			}
		}
	}
}
