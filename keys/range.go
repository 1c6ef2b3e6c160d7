package keys

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
)

// ErrReversed reports a range whose End sorts before its Start.
var ErrReversed = errors.New("range ends before it starts")

// A Range holds every key k with Start <= k < End. A nil End has no bound,
// whereas an empty, non-nil End is the empty key and admits nothing.
type Range struct{ Start, End []byte }

// Between returns the range from start up to, but not including, end.
func Between(start, end []byte) Range { return Range{Start: start, End: end} }

// All returns the range of every key.
func All() Range { return Range{} }

// Prefix returns the range of the keys that begin with p.
func Prefix(p []byte) Range {
	r := Range{Start: bytes.Clone(p)}
	for i := len(p) - 1; i >= 0; i-- {
		if p[i] != 0xff {
			r.End = bytes.Clone(p[:i+1])
			r.End[i]++
			break
		}
	}
	return r
}

// Single returns the range that holds key alone.
func Single(key []byte) Range {
	end := Next(key)
	return Range{Start: end[:len(key):len(key)], End: end}
}

// Next returns the least key greater than key, in new memory.
func Next(key []byte) []byte {
	next := make([]byte, len(key)+1)
	copy(next, key)
	return next
}

// Validate returns an error that wraps [ErrReversed] if r ends before it
// starts. An empty range is valid.
func (r Range) Validate() error {
	if r.End != nil && bytes.Compare(r.Start, r.End) > 0 {
		return fmt.Errorf("%w: %s", ErrReversed, r.String())
	}
	return nil
}

// Empty reports whether r holds no key.
func (r Range) Empty() bool { return !Below(r.Start, r.End) }

// IsSingle reports whether r holds exactly one key, its Start.
func (r Range) IsSingle() bool {
	n := len(r.Start)
	return len(r.End) == n+1 && r.End[n] == 0 && bytes.Equal(r.Start, r.End[:n])
}

// Contains reports whether key is in r.
func (r Range) Contains(key []byte) bool {
	return bytes.Compare(r.Start, key) <= 0 && Below(key, r.End)
}

// Covers reports whether o lies within the bounds of r.
func (r Range) Covers(o Range) bool {
	return bytes.Compare(r.Start, o.Start) <= 0 && CompareEnds(o.End, r.End) <= 0
}

// Overlaps reports whether some key is in both r and o.
func (r Range) Overlaps(o Range) bool { return !r.Intersect(o).Empty() }

// Intersect returns the keys that are in both r and o. The result shares
// their memory; if they do not overlap it is Empty, and may be reversed.
func (r Range) Intersect(o Range) Range {
	if bytes.Compare(o.Start, r.Start) > 0 {
		r.Start = o.Start
	}
	if CompareEnds(o.End, r.End) < 0 {
		r.End = o.End
	}
	return r
}

// Equal reports whether r and o have the same bounds.
func (r Range) Equal(o Range) bool {
	return bytes.Equal(r.Start, o.Start) && CompareEnds(r.End, o.End) == 0
}

// Clone returns a copy of r that shares no memory with it.
func (r Range) Clone() Range {
	both, n := make([]byte, len(r.Start)+len(r.End)), len(r.Start)
	copy(both[copy(both, r.Start):], r.End)
	if r.Start != nil {
		r.Start = both[:n:n]
	}
	if r.End != nil {
		r.End = both[n:]
	}
	return r
}

// String formats r for people. It is safe to print on a terminal.
func (r Range) String() string {
	switch {
	case r.IsSingle():
		return Quote(r.Start)
	case r.End == nil:
		return "[" + Quote(r.Start) + ", end)"
	}
	return "[" + Quote(r.Start) + ", " + Quote(r.End) + ")"
}

// Below reports whether key sorts before end, where a nil end has no bound.
func Below(key, end []byte) bool { return end == nil || bytes.Compare(key, end) < 0 }

// CompareEnds orders two range ends, of which nil is the greatest.
func CompareEnds(a, b []byte) int {
	switch {
	case a == nil && b == nil:
		return 0
	case a == nil:
		return 1
	case b == nil:
		return -1
	}
	return bytes.Compare(a, b)
}

// CommonPrefix returns the length of the prefix that a and b share.
func CommonPrefix(a, b []byte) int {
	n, most := 0, min(len(a), len(b))
	for n+8 <= most && [8]byte(a[n:]) == [8]byte(b[n:]) {
		n += 8
	}
	for n < most && a[n] == b[n] {
		n++
	}
	return n
}

// Quote formats a key for a message: quoted, escaped, and with the middle of
// a long key left out.
func Quote(key []byte) string {
	const keep = 48
	if len(key) <= 2*keep {
		return strconv.Quote(string(key))
	}
	return strconv.Quote(string(key[:keep])) + "..." + strconv.Quote(string(key[len(key)-keep:]))
}
