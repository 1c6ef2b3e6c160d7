package check

import (
	"slices"

	"github.com/boltwork/boltwork/trace"
)

// behind reports whether the waiter h must yield to the waiter first. The order
// of two that queued before the trace is unknown, so either may be first.
func (h *holder) behind(first *holder) bool {
	return first.owner != h.owner && first.queued <= h.queued &&
		conflict(first.wanted, h.wanted) && first.lock.span.overlaps(h.lock.span)
}

// blocks reports whether o is a reason for h to wait.
func (o *owner) blocks(h *holder) bool {
	if o == nil || o == h.owner {
		return false
	}
	for other := range o.held.overlapping(h.lock.span) {
		if conflict(other.held, h.wanted) {
			return true
		}
	}
	return o.waiting != nil && h.behind(o.waiting)
}

// blocked reports whether anyone is a reason for h to wait.
func (c *checker) blocked(h *holder) bool {
	if c.rival(h, h.wanted) != nil {
		return true
	}
	for other := range c.waiters {
		if h.behind(other) {
			return true
		}
	}
	return false
}

func (c *checker) wait(s *sublock, e *trace.Event) *finding {
	c.report.Waits++
	h := s.holders[e.Owner]
	if h == nil || h.wanted == trace.NL {
		return broken(RealWaits, "owner %d waits for %s, but is not queued on it", e.Owner, s.span).on(s)
	}
	if !c.owners[e.Other].blocks(h) {
		f := broken(RealWaits, "owner %d waits for %s on %s, but owner %d neither holds nor awaits anything in its way",
			e.Owner, h.wanted, s.span, e.Other).about(h)
		f.owners = append(f.owners, e.Other)
		return f
	}
	return nil
}

func (c *checker) deadlock(e *trace.Event) *finding {
	c.report.Deadlocks++
	if !slices.Contains(e.Cycle, e.Owner) {
		return broken(RealWaits, "the victim, owner %d, is not in the cycle", e.Owner)
	}
	for i, id := range e.Cycle {
		o, next := c.owners[id], e.Cycle[(i+1)%len(e.Cycle)]
		if o == nil || o.waiting == nil {
			return broken(RealWaits, "owner %d is named in a deadlock, but is not waiting", id)
		}
		if !c.owners[next].blocks(o.waiting) {
			return broken(RealWaits, "the cycle has owner %d waiting for owner %d, which is not in its way on %s",
				id, next, o.waiting.lock.span).about(o.waiting)
		}
	}
	return nil
}
