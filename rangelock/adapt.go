package rangelock

import (
	"bytes"
	"slices"
	"sort"

	"github.com/boltwork/boltwork/keys"
)

// Two owners that read something and then both want to write it are deadlocked.
// To keep that rare, an adaptive read takes Exclusive at once where the sublock
// is hot, or where its own transaction has learned to.
//
// Heat rises by one when a reader goes on to write, and falls by one when it
// does not. It jumps to the top when such a write has to wait.
const (
	hotHeat = 3
	maxHeat = 10
)

// memory returns the sublock that keeps the heat for s, or nil. A key keeps its
// own. Scans of one place seldom have the same extent, so a range shares the
// heat of a hot range that it overlaps, unless it reaches beyond both its ends.
func (t *table) memory(s *sublock) (found *sublock) {
	if s.shape == oneKey {
		return s
	}
	if t.hot.root == nil {
		return nil
	}
	r := s.extent()
	t.hot.root.overlapping(r, func(u *sublock) bool {
		if hot := u.extent(); bytes.Compare(hot.Start, r.Start) <= 0 || keys.CompareEnds(r.End, hot.End) <= 0 {
			found = u
		}
		return found == nil
	})
	return found
}

func (t *table) isHot(s *sublock) bool {
	u := t.memory(s)
	return u != nil && u.heat >= hotHeat
}

// feedback learns from the adaptive reader h as it finishes.
func (t *table) feedback(h *holder) {
	u := t.memory(h.sub)
	switch {
	case u == nil:
	case h.wrote:
		u.heat = min(u.heat+1, maxHeat)
		if u != h.sub {
			u.reward(0)
		}
	case u.heat > 0:
		if u.heat--; u.heat < hotHeat {
			t.forget(u)
		}
	}
}

// noteCollision learns that the owner of h has to wait to write inside it.
func (t *table) noteCollision(h *holder) {
	if !h.read {
		return
	}
	u := t.memory(h.sub)
	if u == nil {
		u = h.sub
		t.remember(u)
	}
	u.heat = maxHeat
	u.reward(0)
}

func (t *table) remember(s *sublock) { s.hotNode = t.m.plant(&t.hot, s) }

func (t *table) forget(s *sublock) {
	if s.hotNode != nil {
		t.m.unplant(&t.hot, &s.hotNode)
	}
}

// lessons are where a transaction's aborted attempts held or wanted Exclusive:
// disjoint ranges in ascending order.
type lessons []Range

// with returns the union of l and ranges, whose memory it keeps.
func (l lessons) with(ranges ...Range) lessons {
	l = append(l, ranges...)
	slices.SortFunc(l, func(a, b Range) int { return bytes.Compare(a.Start, b.Start) })
	merged := l[:1]
	for _, r := range l[1:] {
		switch last := &merged[len(merged)-1]; {
		case !keys.Below(r.Start, last.End):
			merged = append(merged, r)
		case keys.CompareEnds(r.End, last.End) > 0:
			last.End = r.End
		}
	}
	return merged
}

func (l lessons) overlaps(r Range) bool {
	i := sort.Search(len(l), func(i int) bool { return keys.Below(r.Start, l[i].End) })
	return i < len(l) && keys.Below(l[i].Start, r.End)
}
