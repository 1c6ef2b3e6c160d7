package digest

import (
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/boltwork/boltwork/trace"
)

// The blocker that a wait event names is only the first that was found: it may
// leave a microsecond later, while the waiter goes on sleeping behind someone
// slow. So blame follows the queue instead. Each time a sublock's queue moves,
// the stall that ends is charged to the owner whose dequeue ended it, and a
// wait is blamed on the longest stall that it sat through.

// An openWait is a wait that has not ended.
type openWait struct {
	Wait
	lock  uint64
	named uint64 // the blocker in its wait event
	freer leaver // whose dequeue led to its grant
	got   bool   // it is granted, though its owner has yet to run
}

// A queue is the waiters on one sublock.
type queue struct {
	waiters int
	moved   time.Duration // when it last moved
	granted uint64        // the last waiter to be granted
	stalls  []stall       // oldest first; each is longer than all later ones
}

type stall struct {
	end, length    time.Duration
	blocker, cause Party
}

// longestSince returns the longest stall that ended after from, or else last.
func (q *queue) longestSince(from time.Duration, last stall) stall {
	i := sort.Search(len(q.stalls), func(i int) bool { return q.stalls[i].end > from })
	for _, s := range slices.Backward(q.stalls[i:min(i+2, len(q.stalls))]) {
		// Only the first of them can have begun before the wait.
		if s.length = min(s.length, s.end-from); s.length > last.length {
			last = s
		}
	}
	return last
}

func (q *queue) move(s stall) {
	for len(q.stalls) > 0 && q.stalls[len(q.stalls)-1].length <= s.length {
		q.stalls = q.stalls[:len(q.stalls)-1]
	}
	q.stalls, q.moved = append(q.stalls, s), s.end
}

// A leaver is an owner and the range that it has let go of.
type leaver struct {
	owner *owner
	held  Range
}

// leavers is a ring of the last dequeues. A grant follows its dequeue in one
// critical section, so only the events of other lock tables come between them.
type leavers struct {
	ring [32]leaver
	next int
}

func (l *leavers) add(x leaver) {
	l.ring[l.next] = x
	l.next = (l.next + 1) % len(l.ring)
}

func (l *leavers) lastOn(r Range, except *owner) leaver {
	for back := 1; back <= len(l.ring); back++ {
		x := l.ring[(l.next+len(l.ring)-back)%len(l.ring)]
		if x.owner != except && (!x.held.Known() || x.held.overlaps(r)) {
			return x
		}
	}
	return leaver{}
}

func (d *digester) beginWait(o *owner, e *trace.Event, from time.Duration) {
	d.endUntimedWait(o)
	q := d.queues[e.Lock]
	if q == nil {
		q = &queue{moved: from}
		d.queues[e.Lock] = q
	}
	q.waiters++
	o.queued = e.Lock
	o.wait = &openWait{Wait: Wait{Party: d.party(o.Owner, d.ranges[e.Lock]), Mode: e.Mode, From: from}, lock: e.Lock, named: e.Other}
}

func (d *digester) promote(o *owner, lock uint64) {
	o.Locks++
	if w := o.wait; w != nil && w.lock == lock {
		w.freer, w.got = d.leavers.lastOn(w.Range, o), true
		d.queues[lock].granted = o.Owner
	}
}

// blocker returns who is, or last was, in the way of w.
func (d *digester) blocker(w *openWait) leaver {
	if w.freer.owner != nil {
		return w.freer
	}
	if h, ok := d.holders.against(w); ok {
		return leaver{d.owners[h.Owner], h.Range}
	}
	if last := d.queues[w.lock].granted; last != w.Owner && d.owners[last] != nil {
		return leaver{d.owners[last], w.Range}
	}
	if w.Range.shape == single {
		return leaver{d.owners[w.named], w.Range}
	}
	return leaver{owner: d.owners[w.named]}
}

// maxChain bounds the search for a cause among waiters, which may form a cycle.
const maxChain = 64

// stall assigns the blame for the time since w's queue last moved.
func (d *digester) stall(w *openWait) stall {
	from := d.queues[w.lock].moved
	s := stall{end: d.now, length: d.now - from}
	mostly := func(begin, end time.Duration) bool { return 2*(end-max(begin, from)) > s.length }
	x := d.blocker(w)
	for depth := 0; x.owner != nil && x.owner.Owner != w.Owner && depth < maxChain; depth++ {
		o := x.owner
		if s.cause = (Party{o.Owner, o.Label, o.stretches.around(x.held)}); depth == 0 {
			s.blocker = s.cause
		}
		if o.longest.Cause.Owner != 0 && o.longest.Cause.Owner != w.Owner && mostly(o.longest.From, o.longest.To) {
			s.cause = o.longest.Cause
			break
		}
		if o.wait == nil || !mostly(o.wait.From, d.now) {
			break
		}
		x = d.blocker(o.wait)
	}
	return s
}

// endUntimedWait ends a wait whose lock_time is missing, if o has one.
func (d *digester) endUntimedWait(o *owner) {
	switch {
	case o.wait == nil:
	case o.wait.got:
		d.endWait(o, Granted)
	default:
		d.endWait(o, Canceled)
	}
}

func (d *digester) endWait(o *owner, how Outcome) {
	w := o.wait
	d.report(o, how)
	o.wait = nil
	if q := d.queues[w.lock]; q.waiters > 1 {
		q.waiters--
	} else {
		delete(d.queues, w.lock)
	}
}

func (d *digester) report(o *owner, how Outcome) {
	w, last := o.wait, d.stall(o.wait)
	q := d.queues[w.lock]
	worst := q.longestSince(w.From, last)
	if how == Granted {
		q.move(last)
	}
	w.Label, w.To, w.Outcome, w.Blocker, w.Cause = o.Label, d.now, how, worst.blocker, worst.cause
	if w.Duration() >= o.longest.Duration() {
		o.longest = w.Wait
	}
	for _, s := range d.sinks {
		s.Wait(&w.Wait)
	}
}

// finishWaits reports the waits that the trace ends in. They stay open until
// all are reported, since each may be the way to another's cause.
func (d *digester) finishWaits() {
	for _, id := range slices.Sorted(maps.Keys(d.owners)) {
		if o := d.owners[id]; o.wait != nil && o.wait.got {
			d.report(o, Granted)
		} else if o.wait != nil {
			d.report(o, Unfinished)
		}
	}
	for _, o := range d.owners {
		o.wait = nil
	}
}

// A holder is a grant in the closing listing.
type holder struct {
	Party
	mode trace.Mode
}

// holders are the grants in the closing listing.
type holders struct {
	all, wide []holder
	byKey     map[string][]holder
}

func (hs *holders) add(h holder) {
	hs.all = append(hs.all, h)
	if h.Range.shape != single {
		hs.wide = append(hs.wide, h)
		return
	}
	if hs.byKey == nil {
		hs.byKey = map[string][]holder{}
	}
	hs.byKey[h.Range.Start] = append(hs.byKey[h.Range.Start], h)
}

func (hs *holders) against(w *openWait) (holder, bool) {
	lists := [][]holder{hs.all}
	if w.Range.shape == single {
		lists = [][]holder{hs.wide, hs.byKey[w.Range.Start]}
	}
	for _, list := range lists {
		for _, h := range list {
			if h.Owner != w.Owner && max(h.mode, w.Mode) == trace.EX && h.Range.overlaps(w.Range) {
				return h, true
			}
		}
	}
	return holder{}, false
}
