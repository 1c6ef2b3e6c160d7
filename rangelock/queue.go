package rangelock

import (
	"math"
	"slices"

	"github.com/boltwork/boltwork/trace"
)

// Who waits for whom. A request is blocked by
//
//  1. each granted holder of another owner that overlaps and conflicts, and
//  2. each waiter with an earlier ticket that overlaps and conflicts, unless
//     the request has passed that waiter's queue.
//
// It passes a queue that is itself waiting for the request's owner: directly,
// which is settled once, on arrival, or through others, which the deadlock
// detector finds. A sleeping request thus gains no blocker that is not running.

// lastTicket is the ticket of a request that has not had to wait.
const lastTicket = math.MaxUint64

// passQueues lets w pass those queues of u that its owner's locks hold up. It
// runs on the owner's goroutine.
func (t *table) passQueues(w *waiter, u *sublock) {
	o := w.holder.owner
	if len(o.held) == 0 {
		return
	}
	// Whoever waits on a sublock that o holds waits for o, or for a waiter that does.
	holds := u.holderOf(o) != nil
	for mode := Shared; mode <= Exclusive; mode++ {
		q := u.queue(mode)
		if q.head != nil && mode.conflicts(w.holder.mode) && (holds || t.holdsAgainst(o, u, mode)) {
			w.passed = append(w.passed, q)
		}
	}
}

// holdsAgainst reports whether o holds a lock that conflicts with mode on u.
func (t *table) holdsAgainst(o *Owner, u *sublock, mode Mode) (found bool) {
	if g := o.wait.witness; g != nil && g.table.Load() == t && g.mode.conflicts(mode) && g.sub.extent().Overlaps(u.extent()) {
		return true
	}
	t.rivals(u, mode, func(v *sublock) bool {
		if g := v.holderOf(o); g != nil && g.mode.conflicts(mode) {
			o.wait.witness, found = g, true
		}
		return !found
	})
	return found
}

// hasPassed looks from the end, where the queue in question nearly always is.
func (w *waiter) hasPassed(q *queue) bool {
	for _, passed := range slices.Backward(w.passed) {
		if passed == q {
			return true
		}
	}
	return false
}

// ahead returns the last holder in u's queue for mode that blocks w, or nil.
func (u *sublock) ahead(w *waiter, mode Mode) *holder {
	q, h := u.queue(mode), w.holder
	switch {
	case q.head == nil, !mode.conflicts(h.mode), q.head.ticket() >= w.ticket, w.hasPassed(q):
		return nil
	case q.head.prev.ticket() < w.ticket:
		return q.head.prev
	case u == h.sub && mode == h.mode:
		return h.prev
	}
	x := q.head
	for x.next.ticket() < w.ticket {
		x = x.next
	}
	return x
}

// blocker returns a holder of u that blocks w, or nil. It prefers the one that
// will leave last, so that a queue is a chain in which each watches the one
// ahead, and a release looks at one waiter however many there are.
func (u *sublock) blocker(w *waiter) *holder {
	if u.hasWaiters() {
		if x := u.ahead(w, Exclusive); x != nil {
			return x
		}
		if x := u.ahead(w, Shared); x != nil {
			return x
		}
	}
	return u.opponent(w.holder)
}

// outlasts reports whether h is likely to leave after other, which may be nil.
func (h *holder) outlasts(other *holder) bool {
	return other == nil || h.waiting && (!other.waiting || h.ticket() > other.ticket())
}

// blockers yields enough of w's blockers that every owner for which w waits,
// directly or not, is either one of theirs or waits only for owners that are
// reached through them. A waiter that has passed nobody waits for all that those
// ahead of it in its queue wait for, so it stands for them.
func (t *table) blockers(w *waiter, yield func(*holder) bool) {
	h := w.holder
	t.rivals(h.sub, h.mode, func(u *sublock) bool {
		for g := u.granted.head; g != nil && g.mode.conflicts(h.mode); g = u.granted.after(g) {
			if g.owner != h.owner && !yield(g) {
				return false
			}
		}
		if u == h.sub && h.mode == Exclusive && len(w.passed) == 0 {
			return true
		}
		for mode := Shared; mode <= Exclusive; mode++ {
			for x := u.ahead(w, mode); x != nil; x = u.queue(mode).before(x) {
				if !yield(x) {
					return false
				}
				if len(x.owner.wait.passed) == 0 {
					break
				}
			}
		}
		return true
	})
}

// culprit returns a holder that blocks w: a granted one, if there is one.
func (t *table) culprit(w *waiter) (found *holder) {
	t.rivals(w.holder.sub, w.holder.mode, func(u *sublock) bool {
		if g := u.opponent(w.holder); g != nil {
			found = g
			return false
		}
		if found == nil {
			found = u.blocker(w)
		}
		return true
	})
	return found
}

// enqueue makes w wait, watching blocker.
func (t *table) enqueue(w *waiter, blocker *holder) outcome {
	t.stats.Waits++
	t.noteWait(w.holder.owner)
	w.ticket, w.leader = t.m.clock.Add(1), blocker.owner
	w.watch(blocker)
	if t.m.tracer.On() {
		t.traceWait(w.holder, blocker)
	}

	// Each owner says that it waits before it asks whether its blockers do, so
	// the last one to join a cycle cannot miss it. That one holds something,
	// since nobody has had time to queue behind it.
	t.waiters.Add(1)
	w.table.Store(t)
	out := queued
	if len(w.holder.owner.held) > 0 {
		t.blockers(w, func(b *holder) bool {
			if b.owner.waits() {
				out = queuedInChain
			}
			return out != queuedInChain
		})
	}
	return out
}

func (o *Owner) waits() bool { return o.wait.table.Load() != nil }

func (w *waiter) watch(h *holder) {
	w.next, w.link = h.watchers, &h.watchers
	if w.next != nil {
		w.next.link = &w.next
	}
	h.watchers = w
}

func (w *waiter) unwatch() {
	if w.link == nil {
		return
	}
	if *w.link = w.next; w.next != nil {
		w.next.link = w.link
	}
	w.next, w.link = nil, nil
}

// stir sets aside the watchers of h for another look.
func (t *table) stir(h *holder) {
	for h.watchers != nil {
		t.stirOne(h.watchers)
	}
}

// stirOne keeps the waiters that have passed a queue on top of t.stirred, so
// that they are served before those whom they passed.
func (t *table) stirOne(w *waiter) {
	w.unwatch()
	i := len(t.stirred)
	for len(w.passed) == 0 && i > 0 && len(t.stirred[i-1].passed) > 0 {
		i--
	}
	t.stirred = slices.Insert(t.stirred, i, w)
}

// pass lets the sleeping w go ahead of q.
func (t *table) pass(w *waiter, q *queue) {
	if q.head != nil && !w.hasPassed(q) {
		w.passed = append(w.passed, q)
		t.stirOne(w)
		t.wakeStirred()
	}
}

// wakeStirred grants each stirred waiter, or finds it another blocker to watch.
func (t *table) wakeStirred() {
	for len(t.stirred) > 0 {
		top := len(t.stirred) - 1
		w := t.stirred[top]
		t.stirred = slices.Delete(t.stirred, top, top+1)

		var blocker *holder
		t.rivals(w.holder.sub, w.holder.mode, func(u *sublock) bool {
			blocker = u.blocker(w)
			return blocker == nil
		})
		if blocker != nil {
			w.watch(blocker)
			continue
		}
		t.grant(w, true)
		t.notify(w, nil)
	}
}

// fail ends w's wait with err, and stirs those that were behind it.
func (t *table) fail(w *waiter, err error) {
	h, s := w.holder, w.holder.sub
	keeps := Null
	if w.held != nil {
		keeps = w.held.mode
	}
	t.traceHolder(trace.Dequeue, h, keeps, trace.Undo)
	w.unwatch()
	s.queue(h.mode).remove(h)
	h.waiting = false
	t.stir(h)
	t.settle(s)
	t.notify(w, err)
}
