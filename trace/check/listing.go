package check

import (
	"maps"
	"slices"

	"github.com/boltwork/boltwork/trace"
)

// listing adopts the opening listing as the model's state, and holds the
// closing one against it.
func (c *checker) listing(e *trace.Event) *finding {
	if e.Kind == trace.ListHolder && (c.listed == nil || c.listed.id != e.Lock) {
		return gap("event %d lists a holder apart from its sublock", e.N)
	}
	switch {
	case c.phase == closing && e.Kind == trace.ListLock:
		return c.matchLock(e)
	case c.phase == closing:
		return c.listed.matchHolder(e)
	case e.Kind == trace.ListLock:
		f := c.create(e, e.Mode)
		c.listed = c.locks[e.Lock]
		return f
	}
	o := c.owners[e.Owner]
	if o == nil {
		o = &owner{id: e.Owner}
		c.owners[o.id] = o
	}
	h := c.listed.holder(o)
	if e.Flags&trace.Waiting == 0 {
		return c.grant(h, e)
	}
	h.note(e)
	c.setWanted(h, e.Mode)
	return nil
}

func (c *checker) matchLock(e *trace.Event) *finding {
	s, listed := c.locks[e.Lock], c.spanOf(e)
	switch {
	case s == nil:
		return broken(LifeCycle, "sublock %d is alive at the end, but was never created or is already put", e.Lock)
	case s.state != e.Mode || !listed.within(s.span) || !s.span.within(listed):
		return broken(LifeCycle, "sublock %d ends as %s on %s, but its events leave it as %s on %s",
			s.id, e.Mode, listed, s.state, s.span).on(s)
	}
	s.listed, c.listed = true, s
	return nil
}

func (s *sublock) matchHolder(e *trace.Event) *finding {
	h := s.holders[e.Owner]
	switch {
	case h == nil:
		return broken(TwoPhase, "owner %d has a holder on %s at the end, which no event accounts for", e.Owner, s.span).on(s)
	case e.Flags&trace.Waiting != 0:
		h.listed[1] = e.Mode
	default:
		h.listed[0] = e.Mode
	}
	return nil
}

// end accounts for everything that the model still has.
func (c *checker) end() *finding {
	for _, id := range slices.Sorted(maps.Keys(c.locks)) {
		s := c.locks[id]
		if !s.listed {
			return broken(LifeCycle, "%s is gone at the end, but was never put", s.span).on(s)
		}
		if s.owes {
			return s.unpromoted()
		}
		if len(s.holders) == 0 {
			continue
		}
		for _, h := range s.sortedHolders() {
			if h.listed != [2]trace.Mode{h.held, h.wanted} {
				return broken(TwoPhase, "the holder of owner %d on %s is not what its events leave", h.owner.id, s.span).about(h)
			}
			if h.wanted != trace.NL && !c.blocked(h) {
				return broken(RealWaits, "owner %d still waits for %s at the end, with nothing in its way", h.owner.id, s.span).about(h)
			}
		}
	}
	return nil
}
