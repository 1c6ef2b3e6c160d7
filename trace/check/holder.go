package check

import "github.com/boltwork/boltwork/trace"

// A holder is one owner's standing on one sublock.
type holder struct {
	owner  *owner
	lock   *sublock
	held   trace.Mode
	wanted trace.Mode
	since  [trace.EX + 1]uint64 // the event that granted each mode up to held
	queued uint64               // the event that queued it; 0 if before the trace
	listed [2]trace.Mode        // held and wanted, as the closing listing has them

	// converting is set between a convert and its promote, when the grant does
	// not count as one against a change of state.
	converting bool

	changed          trace.Event   // the last to raise held or wanted
	inAll, inOwnTree node[*holder] // linked while held is not NL
}

// holder returns o's holder on s, adding one if need be.
func (s *sublock) holder(o *owner) *holder {
	h := s.holders[o.id]
	if h == nil {
		if s.holders == nil {
			s.holders = map[uint64]*holder{}
		}
		h = &holder{owner: o, lock: s}
		s.holders[o.id] = h
	}
	return h
}

// covers reports whether h, which may be nil, has held mode since the event before.
func (h *holder) covers(mode trace.Mode, before uint64) bool {
	return h != nil && h.held >= mode && h.since[mode] <= before
}

func (h *holder) note(e *trace.Event) {
	h.changed = *e
	h.changed.Cycle = nil
}

func (c *checker) setHeld(h *holder, mode trace.Mode) {
	if h.held != trace.NL {
		c.granted[h.held].remove(&h.inAll)
		h.owner.held.remove(&h.inOwnTree)
		if !h.converting {
			h.lock.granted--
		}
	}
	h.converting = false
	if h.held = mode; mode != trace.NL {
		c.granted[mode].insert(&h.inAll, h.lock.span, h)
		h.owner.held.insert(&h.inOwnTree, h.lock.span, h)
		h.lock.granted++
	}
}

func (c *checker) setWanted(h *holder, mode trace.Mode) {
	switch {
	case mode != trace.NL:
		h.owner.waiting, c.waiters[h] = h, struct{}{}
	case h.wanted != trace.NL:
		delete(c.waiters, h)
		if h.owner.waiting == h {
			h.owner.waiting = nil
		}
	}
	h.wanted = mode
}

func conflict(a, b trace.Mode) bool { return min(a, b) != trace.NL && max(a, b) == trace.EX }

// rival returns another owner's granted holder that excludes h in this mode.
func (c *checker) rival(h *holder, mode trace.Mode) *holder {
	for held := trace.EX; conflict(held, mode); held-- {
		for other := range c.granted[held].overlapping(h.lock.span) {
			if other.owner != h.owner {
				return other
			}
		}
	}
	return nil
}

func (c *checker) queue(s *sublock, e *trace.Event) *finding {
	o, f := c.acquirer(e)
	if f != nil {
		return f
	}
	if e.Mode == trace.NL {
		return broken(HolderMode, "owner %d queues for %s in mode NL", o.id, s.span).on(s)
	}
	if o.waiting != nil && o.waiting.lock != s {
		return broken(TwoPhase, "owner %d queues for %s while it waits for %s", o.id, s.span, o.waiting.lock.span).about(o.waiting)
	}
	h := s.holder(o)
	h.queued = e.N
	h.note(e)
	c.setWanted(h, e.Mode)
	return nil
}

func (c *checker) convert(s *sublock, e *trace.Event) *finding {
	h := s.holders[e.Owner]
	if h == nil || h.held == trace.NL || h.converting || s.granted != 1 || e.Mode == trace.NL {
		return broken(StateChange, "owner %d converts %s, but is not its only granted holder", e.Owner, s.span).
			on(s).about(s.sortedHolders()...)
	}
	s.granted--
	h.converting = true
	return nil
}

func (c *checker) promote(s *sublock, e *trace.Event) *finding {
	o, f := c.acquirer(e)
	if f != nil {
		return f
	}
	s.owes = false
	h := s.holder(o)
	if f := c.grant(h, e); f != nil {
		return f
	}
	if e.Flags&trace.First != 0 && s.granted > 1 {
		return broken(StateChange, "owner %d is promoted as the first holder of %s, which has another", o.id, s.span).
			about(s.sortedHolders()...)
	}
	c.setWanted(h, trace.NL)
	c.report.Grants++
	return o.fitsRequest(h)
}

// grant raises h to the mode of e, under rules 3 and 4.
func (c *checker) grant(h *holder, e *trace.Event) *finding {
	s, id := h.lock, h.owner.id
	if e.Mode == trace.NL || max(e.Mode, h.held) > s.state {
		return broken(HolderMode, "owner %d is granted %s on %s, whose state is %s", id, e.Mode, s.span, s.state).on(s)
	}
	if other := c.rival(h, e.Mode); other != nil {
		return broken(Exclusion, "owner %d is granted %s on %s while owner %d holds %s on %s",
			id, e.Mode, s.span, other.owner.id, other.held, other.lock.span).on(s).about(other)
	}
	for mode := h.held + 1; mode <= e.Mode; mode++ {
		h.since[mode] = e.N
	}
	h.note(e)
	c.setHeld(h, max(h.held, e.Mode))
	return nil
}

func (c *checker) dequeue(s *sublock, e *trace.Event) *finding {
	h := s.holders[e.Owner]
	switch {
	case h == nil:
		return broken(TwoPhase, "owner %d leaves %s, which it neither holds nor awaits", e.Owner, s.span).on(s)
	case e.Mode > h.held:
		return broken(HolderMode, "owner %d keeps %s on %s, but held only %s", e.Owner, e.Mode, s.span, h.held).about(h)
	case e.Flags&trace.Undo == 0:
		h.owner.releasing = true
	case e.Mode < h.held && h.since[e.Mode+1] < h.owner.settled:
		return broken(TwoPhase, "owner %d gives back %s, which no failing request took", e.Owner, s.span).about(h)
	}
	c.setWanted(h, trace.NL)
	c.setHeld(h, e.Mode)
	if e.Mode == trace.NL {
		if delete(s.holders, e.Owner); len(s.holders) == 0 {
			s.holders = nil
		}
	}
	return nil
}
