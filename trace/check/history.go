package check

import (
	"cmp"
	"slices"

	"github.com/boltwork/boltwork/trace"
)

const (
	recentEvents = 1024 // kept to explain a finding
	shownEvents  = 20   // of those, and of the finding's own
)

// recent is a ring of the last events. Each slot owns its slices' memory.
type recent struct {
	slots [recentEvents]struct {
		event trace.Event
		keys  []byte
	}
	n uint64
}

func (r *recent) add(e *trace.Event) {
	slot := &r.slots[r.n%recentEvents]
	r.n++
	slot.event = *e
	if e.Start != nil || e.End != nil {
		slot.keys = append(append(slices.Grow(slot.keys[:0], 1), e.Start...), e.End...)
		slot.event.Start = slot.keys[:len(e.Start)]
		if e.End != nil {
			slot.event.End = slot.keys[len(e.Start):]
		}
	}
	if e.Cycle != nil {
		slot.event.Cycle = slices.Clone(e.Cycle)
	}
}

// backward yields the events from the newest to the oldest.
func (r *recent) backward(yield func(*trace.Event) bool) {
	for i := r.n; i > 0 && r.n-i < recentEvents; i-- {
		if !yield(&r.slots[(i-1)%recentEvents].event) {
			return
		}
	}
}

// history returns the events that explain f, ending with the newest.
func (r *recent) history(f *finding) []trace.Event {
	var events []trace.Event
	for e := range r.backward {
		if len(events) == 0 {
			f.owners, f.locks = append(append(f.owners, e.Owner), e.Cycle...), append(f.locks, e.Lock)
		} else if !f.concerns(e) {
			continue
		}
		if events = append(events, e.Clone()); len(events) == shownEvents {
			break
		}
	}
	for _, e := range f.events[:min(len(f.events), shownEvents)] {
		if e != nil && e.Kind != 0 {
			events = append(events, e.Clone())
		}
	}
	slices.SortStableFunc(events, func(a, b trace.Event) int { return cmp.Compare(a.N, b.N) })
	return slices.CompactFunc(events, func(a, b trace.Event) bool { return a.N == b.N })
}

func (f *finding) concerns(e *trace.Event) bool {
	return e.Owner != 0 && slices.Contains(f.owners, e.Owner) || e.Lock != 0 && slices.Contains(f.locks, e.Lock)
}
