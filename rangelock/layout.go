package rangelock

import (
	"bytes"
	"slices"

	"github.com/boltwork/boltwork/keys"
)

// A layout says where requests are cut and which table takes each piece. It is
// immutable.
//
// A table cannot be split through a sublock in use, since that would change top
// locks from below. So adjacent stripes may share a table for a while. Requests
// are cut at the new bound at once, the sublocks that straddle it can only
// drain, and the owner that leaves one completes the split.
type layout struct {
	bounds  keys.Bounds
	stripes []*table // by stripe
	tables  []*table // the same without repeats
}

// SetBounds gives the manager one table, with its own mutex, for each stripe of
// b. Locks, waiters and cached sublocks move to their new tables: no request
// fails, and SetBounds waits for no holder. It copies b, and ignores order,
// repeats and the empty key in it.
func (m *Manager) SetBounds(b keys.Bounds) {
	if slices.EqualFunc(b, m.layout.Load().bounds, bytes.Equal) {
		return
	}
	var bounds keys.Bounds
	for _, key := range b {
		if len(key) > 0 {
			bounds = append(bounds, bytes.Clone(key))
		}
	}
	slices.SortFunc(bounds, bytes.Compare)
	m.mu.lock()
	defer m.mu.unlock()
	m.reshapeLocked(slices.CompactFunc(bounds, bytes.Equal))
}

// finishSplits completes the splits that nothing straddles any more.
func (m *Manager) finishSplits() {
	m.mu.lock()
	defer m.mu.unlock()
	if l := m.layout.Load(); len(l.tables) < len(l.stripes) {
		m.reshapeLocked(l.bounds)
	}
}

func (m *Manager) reshapeLocked(bounds keys.Bounds) {
	old := m.layout.Load()
	lockAll(old.tables)
	next, fresh := m.plan(old, bounds)
	lockAll(fresh) // cannot block: nobody else knows them yet
	m.layout.Store(next)

	var retired []*table
	for _, t := range old.tables {
		if next.tableOf(t.span.Start) == t {
			t.mu.unlock()
		} else {
			retired = append(retired, t)
		}
	}
	for _, t := range retired {
		t.moveTo(next)
		m.retired.add(t)
	}
	unlockAll(retired)
	unlockAll(fresh)
}

// plan returns the layout nearest to bounds that old's sublocks allow, and the
// tables that are new in it.
func (m *Manager) plan(old *layout, bounds keys.Bounds) (next *layout, fresh []*table) {
	next = &layout{bounds: bounds}
	for last := 0; last <= len(bounds); last++ {
		if last < len(bounds) && old.tableOf(bounds[last]).pinStraddlers(bounds[last]) {
			continue
		}
		span := Range{Start: bounds.Stripe(len(next.stripes)).Start, End: bounds.Stripe(last).End}
		t := old.tableOf(span.Start)
		if !t.span.Equal(span) {
			t = m.newTable(span)
			fresh = append(fresh, t)
		}
		next.tables = append(next.tables, t)
		for len(next.stripes) <= last {
			next.stripes = append(next.stripes, t)
		}
	}
	return next, fresh
}

func (l *layout) tableOf(key []byte) *table { return l.stripes[l.bounds.Find(key)] }

// pinStraddlers marks the sublocks in use that a split at bound would cut, and
// reports whether there are any.
func (t *table) pinStraddlers(bound []byte) (found bool) {
	at := keys.Single(bound)
	for mode := Shared; mode <= Exclusive; mode++ {
		t.claims[mode].ranges.root.overlapping(at, func(s *sublock) bool {
			if s.inUse() && bytes.Compare(s.extent().Start, bound) < 0 {
				s.straddles, found = true, true
			}
			return true
		})
	}
	return found
}

// moveTo empties t into the tables of l. An idle sublock that fits none is put.
func (t *table) moveTo(l *layout) {
	for _, s := range slices.Collect(t.all) {
		to := l.tableOf(s.extent().Start)
		if !to.span.Covers(s.extent()) {
			t.evict(s)
			continue
		}
		wasHot := s.hotNode != nil
		t.remove(s)
		to.insert(s)
		to.refile(s)
		if wasHot {
			to.remember(s)
		}
		for h := range s.holders {
			h.table.Store(to)
			if h.waiting {
				h.owner.wait.table.Store(to)
				to.waiters.Add(1)
			}
		}
	}
}
