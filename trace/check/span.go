package check

import (
	"bytes"
	"fmt"

	"github.com/boltwork/boltwork/trace"
)

// A span is the keys k with lo <= k < hi, where a nil hi has no bound. The
// checker has its own arithmetic so that a mistake in package keys cannot hide
// itself.
type span struct{ lo, hi []byte }

// spanOf returns e's range, in memory that lasts until the next event.
func (c *checker) spanOf(e *trace.Event) span {
	if e.Flags&trace.Single == 0 {
		return span{e.Start, e.End}
	}
	c.scratch = append(append(c.scratch[:0], e.Start...), 0)
	return span{e.Start, c.scratch}
}

// keep returns a copy of e and its range that share memory only with each other.
func keep(e *trace.Event) (trace.Event, span) {
	if e.Flags&trace.Single == 0 {
		kept := e.Clone()
		return kept, span{kept.Start, kept.End}
	}
	kept, hi := *e, make([]byte, len(e.Start)+1)
	kept.Start, kept.Cycle = hi[:copy(hi, e.Start)], nil
	return kept, span{kept.Start, hi}
}

// below reports whether key is less than the bound hi.
func below(key, hi []byte) bool { return hi == nil || bytes.Compare(key, hi) < 0 }

// beyond reports whether the bound a is greater than the bound b.
func beyond(a, b []byte) bool { return b != nil && below(b, a) }

func (s span) empty() bool { return !below(s.lo, s.hi) }

func (s span) overlaps(o span) bool { return below(s.lo, o.hi) && below(o.lo, s.hi) }

func (s span) within(o span) bool { return bytes.Compare(o.lo, s.lo) <= 0 && !beyond(s.hi, o.hi) }

func (s span) single() bool {
	n := len(s.lo)
	return len(s.hi) == n+1 && s.hi[n] == 0 && bytes.HasPrefix(s.hi, s.lo)
}

func (s span) String() string {
	switch {
	case s.single():
		return fmt.Sprintf("%q", s.lo)
	case s.hi == nil:
		return fmt.Sprintf("[%q, end)", s.lo)
	}
	return fmt.Sprintf("[%q, %q)", s.lo, s.hi)
}
