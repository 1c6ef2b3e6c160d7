package rangelock

import (
	"iter"

	"github.com/boltwork/boltwork/trace"
)

// emit records an event of s. A trace starts and stops only while every table
// is locked, so a critical section is in it whole or not at all.
func (t *table) emit(s *sublock, e trace.Event) {
	e.Lock = s.id
	if s.locked {
		e.Flags |= trace.Locked
	}
	if s.demoting() {
		e.Flags |= trace.Demoting
	}
	t.m.tracer.Emit(e)
}

func (s *sublock) withExtent(e trace.Event) trace.Event {
	r := s.extent()
	if e.Start = r.Start; s.shape == oneKey {
		e.Flags |= trace.Single
	} else {
		e.End = r.End
	}
	return e
}

func (t *table) traceHolder(kind trace.Kind, h *holder, mode Mode, flags trace.Flags) {
	if t.m.tracer.On() {
		t.emit(h.sub, trace.Event{Kind: kind, Owner: h.owner.id, Mode: trace.Mode(mode), Flags: flags})
	}
}

func (t *table) traceWait(h, blocker *holder) {
	e := trace.Event{Kind: trace.Wait, Owner: h.owner.id, Mode: trace.Mode(h.mode), Other: blocker.owner.id}
	t.emit(h.sub, h.sub.withExtent(e))
}

func (t *table) traceDemote(s *sublock, by *Owner) {
	e := trace.Event{Kind: trace.DemoteRq, Mode: trace.Mode(s.permit)}
	if by != nil {
		e.Owner, e.Flags = by.id, trace.Remote
		e = s.withExtent(e)
	}
	t.emit(s, e)
}

// list is the manager's [trace.Lister].
func (m *Manager) list(frozen func(iter.Seq[trace.Event])) {
	m.freeze(func(tables []*table) {
		frozen(func(yield func(trace.Event) bool) {
			for _, t := range tables {
				for s := range t.all {
					if !s.list(yield) {
						return
					}
				}
			}
		})
	})
}

func (s *sublock) list(yield func(trace.Event) bool) bool {
	if !yield(s.withExtent(trace.Event{Kind: trace.ListLock, Lock: s.id, Mode: trace.Mode(s.state)})) {
		return false
	}
	for h := range s.holders {
		e := trace.Event{Kind: trace.ListHolder, Lock: s.id, Owner: h.owner.id, Mode: trace.Mode(h.mode), Label: h.owner.label}
		if h.waiting {
			e.Flags = trace.Waiting
		}
		if !yield(e) {
			return false
		}
	}
	return true
}
