package check

import (
	"bytes"

	"github.com/boltwork/boltwork/trace"
)

// An owner is alive from its first event to its release.
type owner struct {
	id      uint64
	held    tree[*holder]
	waiting *holder
	request *request

	// whole is set if the trace has its begin. Otherwise the request or I/O
	// that was under way when the trace started has no first half.
	whole     bool
	releasing bool
	ioBegan   uint64 // its last io_begin
	settled   uint64 // grants before this event belong to no request that can fail
}

// A request is a top lock on a range that is being acquired.
type request struct {
	event trace.Event
	span  span
	last  *sublock // its latest piece
}

// owner returns the owner of e, adding one that began before the trace.
func (c *checker) owner(e *trace.Event) *owner {
	o := c.owners[e.Owner]
	if o == nil {
		o = &owner{id: e.Owner, whole: e.Kind == trace.Begin}
		c.owners[o.id] = o
		if !o.whole {
			o.releasing = c.justReleased(o.id)
		}
	}
	return o
}

func (c *checker) justReleased(id uint64) bool {
	for e := range c.recent.backward {
		if e.Owner == id && e.Kind == trace.Release {
			return true
		}
	}
	return false
}

// acquirer returns the owner of an event that takes a lock.
func (c *checker) acquirer(e *trace.Event) (*owner, *finding) {
	o := c.owner(e)
	if o.releasing {
		return nil, broken(TwoPhase, "owner %d takes a lock after its first release", o.id)
	}
	return o, nil
}

func (c *checker) ownerEvent(e *trace.Event) *finding {
	switch e.Kind {
	case trace.Begin:
		if c.owners[e.Owner] != nil {
			return broken(TwoPhase, "owner %d begins again before its release", e.Owner)
		}
		c.owner(e)
		c.report.Transactions++
		return nil
	case trace.Request:
		return c.owner(e).open(e)
	case trace.Acquire:
		return c.owner(e).close(e)
	default:
		return c.retire(e)
	}
}

func (o *owner) open(e *trace.Event) *finding {
	if o.request != nil {
		return o.unfinished()
	}
	o.request, o.settled = &request{}, e.N
	o.request.event, o.request.span = keep(e)
	return nil
}

func (o *owner) unfinished() *finding {
	return broken(TwoPhase, "owner %d never finished its request for %s", o.id, o.request.span).showing(&o.request.event)
}

// fitsRequest checks that a new grant is the next piece of its top lock.
func (o *owner) fitsRequest(h *holder) *finding {
	r, piece := o.request, h.lock.span
	switch {
	case r == nil && (piece.single() || !o.whole):
		return nil
	case r == nil:
		return broken(TwoPhase, "owner %d is granted %s, which it never requested", o.id, piece).about(h)
	case !piece.within(r.span):
		return broken(TwoPhase, "owner %d is granted %s, which exceeds its request for %s", o.id, piece, r.span).
			about(h).showing(&r.event)
	case r.last != nil && r.last != h.lock && below(piece.lo, r.last.span.hi):
		return broken(TwoPhase, "owner %d is granted %s after %s; pieces must ascend and not overlap", o.id, piece, r.last.span).
			about(h).showing(&r.event)
	}
	r.last = h.lock
	return nil
}

func (o *owner) close(e *trace.Event) *finding {
	r := o.request
	o.request, o.settled = nil, e.N
	if r == nil && o.whole {
		return broken(TwoPhase, "owner %d finishes a request that it never made", o.id)
	}
	if r == nil || e.Flags&trace.Undo != 0 {
		return nil
	}
	if hole, found := o.uncovered(r.span, r.event.Mode, e.N); found {
		return broken(TwoPhase, "owner %d has acquired %s on %s, but its holders leave out %s", o.id, r.event.Mode, r.span, hole).
			showing(&r.event)
	}
	return nil
}

// uncovered returns the first part of s that o has not held in the given mode
// ever since the event before.
func (o *owner) uncovered(s span, mode trace.Mode, before uint64) (hole span, found bool) {
	if s.empty() {
		return span{}, false
	}
	mode = max(mode, trace.SH)
	for h := range o.held.overlapping(s) {
		piece := h.lock.span
		switch {
		case !h.covers(mode, before):
		case bytes.Compare(piece.lo, s.lo) > 0:
			return span{s.lo, piece.lo}, true
		case !beyond(s.hi, piece.hi):
			return span{}, false
		case below(s.lo, piece.hi):
			s.lo = piece.hi
		}
	}
	return s, true
}

// retire ends the owner of a release, commit or abort.
func (c *checker) retire(e *trace.Event) *finding {
	o := c.owners[e.Owner]
	if o == nil {
		return nil
	}
	left := o.waiting
	for h := range o.held.overlapping(span{}) {
		left = h
	}
	if left != nil {
		return broken(TwoPhase, "the holder of owner %d on %s outlives its %s", o.id, left.lock.span, e.Kind).about(left)
	}
	if o.request != nil {
		return o.unfinished()
	}
	delete(c.owners, o.id)
	return nil
}
