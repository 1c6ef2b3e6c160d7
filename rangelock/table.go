package rangelock

import (
	"slices"
	"sync/atomic"

	"github.com/boltwork/boltwork/trace"
)

// lotSize is how many sublocks are sorted or released in one visit to a table, so
// that a huge transaction does not keep others from its mutex.
const lotSize = 8 << 10

// A table holds the sublocks of one stripe. Every method needs mu, and none
// blocks, takes another mutex of the manager, or calls an owner.
type table struct {
	m       *Manager
	span    Range
	waiters atomic.Int32 // changed under mu; tells the detector which tables matter
	frozen  bool         // the detector holds mu; guarded by Manager.mu

	_     cacheLine
	mu    mutex
	stats Stats
	todo  chores
	index
	hot     tree      // ranges whose readers have been going on to write
	stirred []*waiter // those whose watched blocker has left; empty whenever mu is free
	scratch []*sublock
	nextID  uint64
	tangle  int // see noteWait
	debt    int // how much the cache has been refused since the last sweep
	hand    int // the next bucket to sweep
}

func (m *Manager) newTable(span Range) *table {
	return &table{m: m, span: span, index: index{buckets: make([]bucket, minBuckets)}}
}

// A piece is the part of a request that lies in one table.
type piece struct {
	Request
	Range
	detour
	shape   shape
	learned bool   // an earlier attempt wanted Exclusive here
	lockID  uint64 // set if the piece has to wait
}

// An outcome is a table's answer to a request.
type outcome uint8

const (
	granted       outcome = iota
	refused               // it would have to wait
	jammed                // it is to ask again, rather than wait behind a waiter or keep the mutex for long
	shut                  // the manager is closed
	queued                // it waits, and cannot have closed a cycle
	queuedInChain         // it holds locks, and waits for an owner that waits too
)

// request asks for p on behalf of the owner of the unused holder h. It returns
// the holder that has, or will have, the grant: h, or one that the owner had.
func (t *table) request(h *holder, p *piece) (taken, outcome) {
	if t.m.closed.Load() {
		return taken{}, shut
	}
	s := t.findOrCreate(p)
	got, held := taken{holder: h}, s.holderOf(h.owner)
	if held != nil {
		got = taken{held, held.mode}
		held.wrote = held.wrote || p.Mode == Exclusive
		if held.mode >= p.Mode {
			return got, granted
		}
	}
	if p.Points > 0 || p.Points == 0 && held == nil && (s.points > 0 || t.welcomes(s)) {
		s.reward(p.Points)
	}

	h.sub, h.mode = s, p.Mode
	h.holderFlags = holderFlags{key: p.shape == oneKey, read: p.Adaptive && p.Mode == Shared}
	if h.table.Load() != t {
		h.table.Store(t)
	}
	if h.read && !p.NoWait && (p.learned || t.isHot(s)) {
		h.mode = Exclusive
	}
	if s.permit >= h.mode && !s.hasWaiters() && s.opponent(h) == nil {
		t.stats.Hits++
		t.promote(h, held)
		return got, granted
	}
	out := t.miss(h, held, p)
	if out != jammed {
		t.stats.Misses++
	}
	return got, out
}

// miss queues h, demotes the cached states in its way, and grants it unless a
// holder or an earlier waiter is in its way too.
func (t *table) miss(h, held *holder, p *piece) outcome {
	s, w := h.sub, &h.owner.wait
	if p.shape != oneKey && t.sortAhead(h.mode) {
		t.settle(s)
		return jammed
	}
	w.holder, w.held, w.ticket, w.passed = h, held, lastTicket, w.passed[:0]
	blocker, crowded, out := t.survey(w, p)
	if out != queued {
		t.scratch = emptied(t.scratch)
		t.settle(s)
		return out
	}

	h.waiting = true
	s.queue(h.mode).push(h)
	t.traceHolder(trace.Queue, h, h.mode, 0)
	for _, u := range t.scratch {
		if own := u.holderOf(h.owner); own != nil && h.mode == Exclusive {
			t.overlapOwn(own, p, blocker != nil)
		}
		t.demote(u, h.mode.tolerates(), h.owner)
	}
	if len(t.scratch) > 0 {
		t.scratch = emptied(t.scratch)
	}

	if blocker == nil {
		t.grant(w, crowded)
		return granted
	}
	if held != nil {
		t.noteCollision(held)
	}
	p.lockID = s.id
	t.refile(s)
	return t.enqueue(w, blocker)
}

// survey lists in t.scratch the other sublocks whose claims conflict with w. It
// returns the blocker to watch, if any, and whether one of them is in use. It
// stops early, with refused or jammed, if p is not to be queued.
func (t *table) survey(w *waiter, p *piece) (blocker *holder, crowded bool, out outcome) {
	h, out := w.holder, queued
	t.rivals(h.sub, h.mode, func(u *sublock) bool {
		if u != h.sub {
			t.scratch = append(t.scratch, u)
			crowded = crowded || u.inUse()
		}
		if u.hasWaiters() {
			t.passQueues(w, u)
		}
		switch b := u.blocker(w); {
		case b == nil:
		case p.NoWait:
			out = refused
		case len(h.owner.held) == 0 && t.jams(b, p):
			out = jammed
		case b.outlasts(blocker):
			blocker = b
		}
		return out == queued
	})
	return blocker, crowded, out
}

// overlapOwn notes that the owner of the holder own wants Exclusive on p, which
// overlaps it.
func (t *table) overlapOwn(own *holder, p *piece, blocked bool) {
	own.sealed = true
	if p.Mode == Exclusive || p.shape == oneKey {
		own.wrote = true
		if blocked {
			t.noteCollision(own)
		}
	}
}

// grant promotes w's holder, which nothing blocks, and raises the permit as far
// as overlapping claims allow. Unless crowded, none of them conflicts.
func (t *table) grant(w *waiter, crowded bool) {
	h, s := w.holder, w.holder.sub
	permit := h.mode
	if crowded && s.permit < permit {
		t.rivals(s, h.mode, func(u *sublock) bool {
			if u != s {
				permit = u.filed.tolerates() // the strongest claim comes first
			}
			return u == s
		})
	}
	s.permit = max(s.permit, permit)
	s.queue(h.mode).remove(h)
	h.waiting = false
	if w.held != nil {
		t.stir(h) // the grant goes to the other holder
	}
	t.promote(h, w.held)
	t.refile(s)
}

// promote grants h or, if the owner already has the holder held, raises that to
// h's mode. If the state must rise, nobody else is granted.
func (t *table) promote(h, held *holder) {
	s := h.sub
	rises := s.state < h.mode
	if held != nil {
		if rises {
			t.traceHolder(trace.Convert, held, h.mode, 0)
		}
		s.granted.remove(held)
		held.mode, h = h.mode, held
	}
	if rises {
		s.locked = true
		t.changeState(s, h.mode)
	}
	var flags trace.Flags
	if s.granted.head == nil {
		flags = trace.First
		h.first = !s.hasValue
	}
	h.hasValue, h.cached = h.hasValue || s.hasValue, s.points > 0
	s.granted.push(h)
	t.traceHolder(trace.Promote, h, h.mode, flags)
	s.locked = false
}

// lower weakens the granted holder h to mode; Null releases it.
func (t *table) lower(h *holder, mode Mode, flags trace.Flags) {
	s := h.sub
	t.traceHolder(trace.Dequeue, h, mode, flags)
	if h.sealed {
		s.hasValue = false
	}
	if h.mode = mode; mode == Null {
		s.granted.remove(h)
		h.sub = nil
	}
	t.stir(h)
	t.settle(s)
}

// demote lowers u's permit to mode, for the conflicting owner by or, if that is
// nil, for local reasons. The state follows as soon as no holder is granted.
func (t *table) demote(u *sublock, mode Mode, by *Owner) {
	if u.permit <= mode {
		return
	}
	if by != nil {
		t.stats.RemoteDemotes++
	}
	t.lowerPermit(u, mode, by)
	t.settle(u)
}

func (t *table) lowerPermit(s *sublock, mode Mode, by *Owner) {
	s.permit = mode
	if mode == Null {
		s.hasValue = false
	}
	if t.m.tracer.On() {
		t.traceDemote(s, by)
	}
}

// settle does what is due after s has lost a holder or some of its permit.
func (t *table) settle(s *sublock) {
	t.finishDemote(s)
	switch {
	case s.inUse():
		t.refile(s)
	case s.straddles:
		t.todo.split = true
		t.evict(s)
	case t.keep(s):
		t.refile(s)
	default:
		t.evict(s)
	}
}

func (t *table) finishDemote(s *sublock) {
	if s.demoting() && s.granted.head == nil {
		s.locked = true
		t.changeState(s, s.permit)
		s.locked = false
	}
}

// changeState needs flag l set and no holder granted.
func (t *table) changeState(s *sublock, to Mode) {
	from := s.state
	s.state = to
	if t.m.tracer.On() {
		t.emit(s, trace.Event{Kind: trace.StateChange, From: trace.Mode(from), Mode: trace.Mode(to)})
	}
}

// evict ends the life of s, which is not in use: a local demote to NL, then put.
func (t *table) evict(s *sublock) {
	if s.permit != Null {
		t.lowerPermit(s, Null, nil)
		t.finishDemote(s)
	}
	if t.m.tracer.On() {
		t.emit(s, trace.Event{Kind: trace.Put})
	}
	t.remove(s)
	t.m.recycle(s)
}

// leave grants what has become free, adds the table's chores to todo, and unlocks mu.
func (t *table) leave(todo *chores) {
	if len(t.stirred) > 0 {
		t.wakeStirred()
	}
	if t.todo != (chores{}) {
		todo.sweep += t.todo.sweep
		todo.split = todo.split || t.todo.split
		todo.woke = todo.woke || t.todo.woke
		t.todo = chores{}
	}
	t.mu.unlock()
}

// close fails every waiter and demotes every sublock.
func (t *table) close() {
	var waiting []*holder
	for s := range t.all {
		for h := range s.holders {
			if h.waiting {
				waiting = append(waiting, h)
			}
		}
	}
	for _, h := range waiting {
		t.fail(&h.owner.wait, ErrClosed)
	}
	t.stirred = nil
	for _, s := range slices.Collect(t.all) {
		if s.inUse() {
			t.demote(s, Null, nil)
		} else {
			t.evict(s)
		}
	}
}

// emptied returns s with no elements and no pointers left behind, and without
// its memory if that is large.
func emptied[T any](s []T) []T {
	if cap(s) > 1024 {
		return nil
	}
	clear(s)
	return s[:0]
}
