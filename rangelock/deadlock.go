package rangelock

import (
	"slices"

	"github.com/boltwork/boltwork/trace"
)

// A search is the deadlock detector's memory, reused from one run to the next.
type search struct {
	number uint64
	tables []*table
	edges  []edge
	cycle  []edge
}

// An edge of the wait-for graph says that blocker holds up waiter.
type edge struct {
	waiter  *waiter
	blocker *holder
	parent  int // the edge by which the search reached waiter, or -1
}

// breakCycles returns once w is on no cycle of the wait-for graph.
//
// It freezes the tables that have waiters, so every cycle that it sees is real.
// A waiter that arrives in another table meanwhile runs a search of its own.
func (m *Manager) breakCycles(w *waiter) {
	m.mu.lock()
	s := &m.search
	for _, t := range m.layout.Load().tables {
		if t.waiters.Load() > 0 {
			t.mu.lock()
			t.frozen = true
			s.tables = append(s.tables, t)
		}
	}
	for w.table.Load() != nil && s.findCycle(w) {
		m.breakCycle(s.cycle)
	}
	var todo chores
	for _, t := range s.tables {
		t.frozen = false
		t.leave(&todo)
	}
	s.tables, s.edges, s.cycle = emptied(s.tables), emptied(s.edges), emptied(s.cycle)
	m.mu.unlock()
	m.do(todo)
}

// findCycle looks, breadth first, for a cycle through start, and leaves it in s.cycle.
func (s *search) findCycle(start *waiter) bool {
	s.number++
	s.edges = emptied(s.edges)
	found := s.expand(start, -1, start)
	for i := 0; !found && i < len(s.edges); i++ {
		found = s.expand(&s.edges[i].blocker.owner.wait, i, start)
	}
	if !found {
		return false
	}
	s.cycle = emptied(s.cycle)
	for i := len(s.edges) - 1; i >= 0; i = s.edges[i].parent {
		s.cycle = append(s.cycle, s.edges[i])
	}
	slices.Reverse(s.cycle)
	return true
}

// expand adds the edges from w to waiters not seen yet. It stops, and reports
// true, after adding one to goal.
func (s *search) expand(w *waiter, parent int, goal *waiter) (found bool) {
	w.table.Load().blockers(w, func(b *holder) bool {
		next := &b.owner.wait
		if t := next.table.Load(); t != nil && t.frozen && next.visit != s.number {
			next.visit = s.number
			s.edges = append(s.edges, edge{w, b, parent})
			found = next == goal
		}
		return !found
	})
	return found
}

// breakCycle removes one edge of cycle. If someone in it waits only because of
// the order of a queue, that one goes ahead. Otherwise the youngest is aborted.
func (m *Manager) breakCycle(cycle []edge) {
	youngest := 0
	for i, e := range cycle {
		if b := e.blocker; b.waiting {
			e.waiter.table.Load().pass(e.waiter, b.sub.queue(b.mode))
			return
		}
		if e.waiter.holder.owner.age > cycle[youngest].waiter.holder.owner.age {
			youngest = i
		}
	}

	err := &DeadlockError{Cycle: make([]Conflict, len(cycle))}
	for i := range cycle {
		e := cycle[(youngest+i)%len(cycle)]
		err.Cycle[i] = Conflict{Waiter: e.waiter.holder.info(), Blocker: e.blocker.info()}
	}
	if m.tracer.On() {
		ids := make([]uint64, len(cycle))
		for i, c := range err.Cycle {
			ids[i] = c.Waiter.Owner
		}
		m.tracer.Emit(trace.Event{Kind: trace.Deadlock, Owner: ids[0], Cycle: ids})
	}
	// Whoever queues behind a holder in the cycle is held up by all its members.
	// Were the freed lock to go to one of those, it would likely close the same
	// cycle again, and so on through the whole queue.
	for i, e := range cycle {
		for mode := Shared; mode <= Exclusive && i != youngest; mode++ {
			if mode.conflicts(e.blocker.mode) {
				e.waiter.table.Load().pass(e.waiter, e.blocker.sub.queue(mode))
			}
		}
	}
	victim := cycle[youngest].waiter
	t := victim.table.Load()
	t.stats.Deadlocks++
	t.fail(victim, err)
	t.wakeStirred()
}
