package rangelock

import "math/rand/v2"

const (
	// sublockBytes is what a cached sublock costs besides its buffer: itself, a
	// tree node, and its share of the index.
	sublockBytes = 256

	maxCachedBytes = 32 << 10 // no sublock larger than this, value included, is cached
	maxSpareBytes  = 256      // nor is a buffer larger than this recycled

	freeRanges = 16 // ranges that a table caches at first sight
	luckyOneIn = 16 // a full cache still takes one new key in so many

	hitPoints = 4  // the most points that hits alone can earn
	maxPoints = 64 // the most that hints can

	sweepAfter = 16 // refusals that start a sweep
	sweepRate  = 2  // sublocks swept for each
)

// reward gives s a point for being asked for, and the caller's hint. A sublock
// that has none is not cached.
func (s *sublock) reward(hint int) {
	if s.points < hitPoints {
		s.points++
	}
	if hint > 0 {
		s.points = uint8(min(int(s.points)+min(hint, maxPoints), maxPoints))
	}
}

// welcomes reports whether s, which has no points, may earn one. Where another
// cached sublock has a price (the budget is spent, or it would deepen a tree that
// every request searches), only an extent that has been seen before is worth it.
func (t *table) welcomes(s *sublock) bool {
	m := t.m
	ranges := t.claims[Shared].ranges.size + t.claims[Exclusive].ranges.size
	if m.cached.Load() < m.budget-m.budget/64-2*sublockBytes && (s.shape == oneKey || ranges < freeRanges) {
		return true
	}
	b := t.bucket(s.hash)
	once, twice := b.ghost == s.hash, b.ghost == ^s.hash
	if b.ghost = s.hash; s.shape == oneKey {
		// A small table remembers few ghosts, and would never grow without some luck.
		return once || rand.Uint32N(luckyOneIn) == 0
	}
	if once { // one rival or one retry does not make a range popular
		b.ghost = ^s.hash
	}
	return twice
}

// keep reports whether s, which is not in use, stays in the cache.
func (t *table) keep(s *sublock) bool {
	useful := s.permit != Null || s.heat >= hotHeat && !t.m.closed.Load()
	return useful && s.points > 0 && t.charge(s, cap(s.buf))
}

// charge makes the budget cover s with a buffer of the given size, if it can.
//
// When it cannot, the newcomer goes without and a sweep is put on account, so a
// key that keeps coming back soon finds room.
func (t *table) charge(s *sublock, bufBytes int) bool {
	if bufBytes <= int(s.charged)-sublockBytes {
		return true
	}
	m, size := t.m, int64(bufBytes)+sublockBytes
	if size > min(maxCachedBytes, m.budget) || m.closed.Load() {
		return false
	}
	more := size - int64(s.charged)
	for used := m.cached.Load(); used+more <= m.budget; used = m.cached.Load() {
		if m.cached.CompareAndSwap(used, used+more) {
			s.charged = int32(size)
			return true
		}
	}
	if t.debt += 1 + int(more/(2*sublockBytes)); t.debt >= sweepAfter {
		t.todo.sweep += sweepRate * t.debt
		t.debt = 0
	}
	return false
}

// recycle returns s, and its charge, for reuse.
func (m *Manager) recycle(s *sublock) {
	if s.charged > 0 {
		m.cached.Add(-int64(s.charged))
	}
	buf := s.buf[:0]
	if cap(buf) > maxSpareBytes {
		buf = nil
	}
	*s = sublock{buf: buf}
	m.sublocks.Put(s)
}

// sweep is the early cancel: it looks at about n sublocks, in at most one round.
// One hand goes round all the tables, so the budget drifts to the busy ones.
func (m *Manager) sweep(n int) {
	tables := m.layout.Load().tables
	for i := 0; i < len(tables) && n > 0; i++ {
		hand := m.hand.Load()
		t := tables[hand%uint32(len(tables))]
		t.mu.lock()
		for ; n > 0 && t.hand < len(t.buckets); t.hand++ {
			n -= t.sweepChain(t.buckets[t.hand].head)
		}
		if t.hand >= len(t.buckets) {
			t.hand = 0
			m.hand.CompareAndSwap(hand, hand+1)
		}
		t.mu.unlock()
	}
}

// sweepChain takes a point from each idle sublock in the chain that starts at s,
// evicts those that have none left, and returns the chain's length.
func (t *table) sweepChain(s *sublock) (n int) {
	for ; s != nil; n++ {
		next := s.chain
		if !s.inUse() {
			if s.points--; s.points == 0 {
				t.stats.Evictions++
				t.evict(s)
			}
		}
		s = next
	}
	return n
}
