package ordered

import (
	"bytes"

	"github.com/google/btree"

	"github.com/boltwork/boltwork/keys"
)

// A Span is a range of keys with a value.
type Span[V any] struct {
	keys.Range
	Value V
}

// Spans maps disjoint ranges to values. It keeps the keys that it is given.
// One goroutine may change it while others read its clones. A nil *Spans is
// empty, and may be read.
type Spans[V any] struct{ tree *btree.BTreeG[spanAt[V]] }

// A spanAt repeats a span's start, so that a search needs no span of its own.
type spanAt[V any] struct {
	start []byte
	span  *Span[V]
}

// NewSpans returns an empty map.
func NewSpans[V any]() *Spans[V] {
	// Nodes are small because each change after a Clone copies a path of them.
	return &Spans[V]{btree.NewG(4, func(a, b spanAt[V]) bool { return bytes.Compare(a.start, b.start) < 0 })}
}

// Len returns the number of spans.
func (s *Spans[V]) Len() int { return s.tree.Len() }

// Clone returns a copy in constant time. It counts as a change to s.
func (s *Spans[V]) Clone() *Spans[V] { return &Spans[V]{s.tree.Clone()} }

// Find returns the span that holds key, or nil.
func (s *Spans[V]) Find(key []byte) *Span[V] {
	if s == nil {
		return nil
	}
	return s.find(key)
}

func (s *Spans[V]) find(key []byte) (found *Span[V]) {
	s.tree.DescendLessOrEqual(spanAt[V]{start: key}, func(at spanAt[V]) bool {
		if keys.Below(key, at.span.End) {
			found = at.span
		}
		return false
	})
	return found
}

// Overlapping returns the spans that overlap r, in order.
func (s *Spans[V]) Overlapping(r keys.Range) (found []*Span[V]) {
	if s == nil || r.Empty() {
		return nil
	}
	if first := s.find(r.Start); first != nil {
		r.Start = first.Start
	}
	s.tree.AscendGreaterOrEqual(spanAt[V]{start: r.Start}, func(at spanAt[V]) bool {
		if !keys.Below(at.start, r.End) {
			return false
		}
		found = append(found, at.span)
		return true
	})
	return found
}

// Clear unmaps r, trimming the spans that straddle its ends.
func (s *Spans[V]) Clear(r keys.Range) {
	for _, sp := range s.Overlapping(r) {
		s.tree.Delete(spanAt[V]{start: sp.Start})
		if bytes.Compare(sp.Start, r.Start) < 0 {
			s.put(keys.Between(sp.Start, r.Start), sp.Value)
		}
		if keys.CompareEnds(r.End, sp.End) < 0 {
			s.put(keys.Between(r.End, sp.End), sp.Value)
		}
	}
}

// Set maps r to v, in place of whatever it overlaps.
func (s *Spans[V]) Set(r keys.Range, v V) {
	if !r.Empty() {
		s.Clear(r)
		s.put(r, v)
	}
}

func (s *Spans[V]) put(r keys.Range, v V) { s.tree.ReplaceOrInsert(spanAt[V]{r.Start, &Span[V]{r, v}}) }
