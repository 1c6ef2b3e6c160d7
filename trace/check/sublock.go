package check

import (
	"maps"
	"slices"

	"github.com/boltwork/boltwork/trace"
)

// A sublock is alive from its create, or the opening listing, to its put.
type sublock struct {
	id      uint64
	span    span
	state   trace.Mode
	holders map[uint64]*holder // by owner; nil when there are none
	granted int                // holders with a granted mode
	owes    bool               // its state has risen and nobody is promoted yet
	listed  bool               // seen in the closing listing
	key     *cachedKey         // if the span is one key
	created trace.Event
}

func (s *sublock) sortedHolders() []*holder {
	var holders []*holder
	for _, id := range slices.Sorted(maps.Keys(s.holders)) {
		holders = append(holders, s.holders[id])
	}
	return holders
}

// create adds the sublock of a create or of the opening listing.
func (c *checker) create(e *trace.Event, state trace.Mode) *finding {
	id := e.Lock
	if s := c.locks[id]; s != nil {
		return broken(LifeCycle, "sublock %d is created again before its put", id).on(s)
	}
	s := &sublock{id: id, state: state}
	s.created, s.span = keep(e)
	if s.span.empty() {
		return broken(LifeCycle, "sublock %d has the empty range %s", id, s.span)
	}
	if s.span.single() {
		s.key = c.cache.retain(s, e.Kind != trace.Create)
	}
	c.locks[id] = s
	return nil
}

func (c *checker) sublockEvent(e *trace.Event) *finding {
	s := c.locks[e.Lock]
	if s == nil {
		return broken(LifeCycle, "%s on sublock %d, which was never created or is already put", e.Kind, e.Lock)
	}
	if s.owes && e.Flags&trace.Locked == 0 {
		return s.unpromoted()
	}
	switch e.Kind {
	case trace.Queue:
		return c.queue(s, e)
	case trace.Wait:
		return c.wait(s, e)
	case trace.StateChange:
		return s.changeState(e)
	case trace.Promote:
		return c.promote(s, e)
	case trace.Convert:
		return c.convert(s, e)
	case trace.Dequeue:
		return c.dequeue(s, e)
	case trace.Put:
		return c.put(s)
	default:
		return nil
	}
}

func (s *sublock) unpromoted() *finding {
	return broken(StateChange, "l clears on %s after it rose to %s, before any holder is promoted", s.span, s.state).on(s)
}

func (s *sublock) changeState(e *trace.Event) *finding {
	switch {
	case e.From != s.state:
		return broken(LifeCycle, "%s changes from %s, but its state is %s", s.span, e.From, s.state).on(s)
	case e.Flags&trace.Locked == 0:
		return broken(StateChange, "%s changes state without the flag l", s.span).on(s)
	case s.granted != 0:
		return broken(StateChange, "%s changes state while it has a granted holder", s.span).about(s.sortedHolders()...)
	}
	s.owes = s.owes || e.Mode > s.state
	s.state = e.Mode
	return nil
}

func (c *checker) put(s *sublock) *finding {
	switch {
	case len(s.holders) != 0:
		return broken(HolderMode, "%s is put while it has a holder", s.span).about(s.sortedHolders()...)
	case s.state != trace.NL:
		return broken(LifeCycle, "%s is put in state %s", s.span, s.state).on(s)
	}
	c.cache.release(s.key)
	delete(c.locks, s.id)
	return nil
}
