package rangelock

import (
	"bytes"
	"context"
	"errors"
	"runtime"

	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/trace"
)

// spareHolders is how many holders an owner keeps for its next transaction.
const spareHolders = 4096

// errAgain tells the caller of take to ask again.
var errAgain = errors.New("rangelock: ask again")

// An Owner takes locks one at a time and releases them all together; what lies
// between is a transaction. Its own locks never conflict with one another. One
// goroutine at a time may use it.
//
// The owner is the top level. A top lock is nothing but the holders that its
// request left in held, so it has no index and no mutex, and ends at Release.
type Owner struct {
	m *Manager

	// Tables read these three, which change only while the owner has no holder.
	id    uint64
	age   uint64 // the id of the transaction's first attempt
	label string

	held  []*holder // past its length, up to its capacity, lie spare holders or nil
	taken []taken   // what the current request has added
	wait  waiter

	learned  lessons
	active   bool // a request was made under this id
	released bool // the id is spent
	failed   bool // a wait failed, so what this attempt did not write says nothing
	victim   bool
}

// taken is a piece of a top lock, and what to return to if a later piece fails.
type taken struct {
	holder *holder
	before Mode
}

// NewOwner returns an owner that holds nothing.
func (m *Manager) NewOwner() *Owner {
	o := &Owner{m: m}
	o.Begin("")
	return o
}

// Begin releases whatever the owner holds and starts a transaction, younger
// than all before it. The label shows in errors, dumps and traces.
//
// Begin is optional. The first request after [Owner.Release] starts a
// transaction with the same label, or acts as [Owner.Retry] after a deadlock.
func (o *Owner) Begin(label string) {
	o.Retry()
	o.age, o.label, o.learned = o.id, label, nil
}

// Retry releases whatever the owner holds and starts another attempt at the same
// transaction. It keeps its age, so it wins a deadlock in the end, and its
// adaptive requests take Exclusive wherever an attempt that lost a deadlock held
// or wanted it.
func (o *Owner) Retry() {
	if o.active {
		o.Release()
	}
	o.id = o.m.clock.Add(1)
	o.released, o.failed, o.victim = false, false, false
}

// ID identifies the current or, after Release, the last attempt. It is never 0
// and never reused by the manager.
func (o *Owner) ID() uint64 { return o.id }

// Lock waits until the owner holds r in at least the given mode. It copies r.
func (o *Owner) Lock(ctx context.Context, r Range, mode Mode) error {
	return o.Acquire(ctx, r, Request{Mode: mode})
}

// LockKey is like [Owner.Lock] for a single key.
func (o *Owner) LockKey(ctx context.Context, key []byte, mode Mode) error {
	_, err := o.AcquireKey(ctx, key, Request{Mode: mode})
	return err
}

// TryLock takes r if that needs no wait, and reports whether it did.
func (o *Owner) TryLock(r Range, mode Mode) bool {
	return o.Acquire(context.Background(), r, Request{Mode: mode, NoWait: true}) == nil
}

// AcquireKey locks one key, and gives access to the value cached with the lock.
// The context matters only if the request has to wait.
func (o *Owner) AcquireKey(ctx context.Context, key []byte, q Request) (Slot, error) {
	if !q.Mode.valid() {
		return Slot{}, ErrMode
	}
	o.activate()
	if h := o.lately(key); h != nil && q.Points <= 0 && !o.m.closed.Load() {
		h.wrote = h.wrote || q.Mode == Exclusive
		return Slot{h, o.id}, nil
	}
	var p piece
	p.Request, p.Start, p.shape = q, key, oneKey
	if o.learned != nil {
		p.learned = o.learned.overlaps(keys.Single(key))
	}
	for {
		l := o.m.layout.Load()
		if t := l.tableOf(key); o.m.enter(l, t) {
			got, err := o.take(ctx, t, &p)
			if err == errAgain { //nolint:errorlint // never wrapped
				continue
			}
			if err != nil {
				return Slot{}, err
			}
			return Slot{got.holder, o.id}, nil
		}
	}
}

// lately returns the owner's Exclusive holder of key, if it is among the last few.
// That spares the write that follows a read a visit to the table.
func (o *Owner) lately(key []byte) *holder {
	for _, h := range o.held[max(len(o.held)-4, 0):] {
		if h.key && h.mode == Exclusive && bytes.Equal(h.sub.buf[:h.sub.startLen], key) {
			return h
		}
	}
	return nil
}

// Acquire locks a range: all of it, or on failure none of it. An empty range is
// granted at once. The context matters only if the request has to wait.
//
// An Exclusive range lock discards the values cached inside it, and none is
// cached there until its release.
func (o *Owner) Acquire(ctx context.Context, r Range, q Request) error {
	switch {
	case !q.Mode.valid():
		return ErrMode
	case o.m.closed.Load():
		return ErrClosed
	case r.Empty():
		return r.Validate()
	}
	o.activate()
	if o.m.tracer.On() {
		o.m.tracer.Emit(trace.Event{Kind: trace.Request, Owner: o.id, Mode: trace.Mode(q.Mode), Start: r.Start, End: r.End})
	}
	var flags trace.Flags
	err := o.takePieces(ctx, r, q)
	if err != nil {
		flags = trace.Undo
		o.giveBack()
		if o.victim && q.Mode == Exclusive {
			o.learned = o.learned.with(r.Clone())
		}
	}
	o.taken = o.taken[:0]
	if o.m.tracer.On() {
		o.m.tracer.Emit(trace.Event{Kind: trace.Acquire, Owner: o.id, Flags: flags})
	}
	return err
}

// activate comes before each request.
func (o *Owner) activate() {
	if !o.active {
		o.start()
	}
}

func (o *Owner) start() {
	switch {
	case o.victim:
		o.Retry()
	case o.released:
		o.Begin(o.label)
	}
	o.active = true
	if o.m.tracer.On() {
		o.m.tracer.Emit(trace.Event{Kind: trace.Begin, Owner: o.id, Label: o.label})
	}
}

// enter locks t, unless l is no longer the layout.
func (m *Manager) enter(l *layout, t *table) bool {
	t.mu.lock()
	if m.layout.Load() != l {
		t.mu.unlock()
		return false
	}
	return true
}

// takePieces cuts r at the bounds, which may change on the way, and takes the
// pieces in ascending order.
func (o *Owner) takePieces(ctx context.Context, r Range, q Request) error {
	p := piece{Request: q, learned: o.learned.overlaps(r)}
	for {
		l := o.m.layout.Load()
		i := l.bounds.Find(r.Start)
		p.Range = r
		last := i == len(l.bounds) || keys.CompareEnds(r.End, l.bounds[i]) <= 0
		if !last {
			p.End = l.bounds[i]
		}
		p.shape = shapeOf(p.Range)
		if !o.m.enter(l, l.stripes[i]) {
			continue
		}
		got, err := o.take(ctx, l.stripes[i], &p)
		if err == errAgain { //nolint:errorlint // never wrapped
			continue
		}
		if err != nil {
			return err
		}
		o.taken = append(o.taken, got)
		if q.Mode == Exclusive {
			got.holder.sealed = true // matters when the piece is a single key
		}
		if last {
			return nil
		}
		r.Start = p.End
	}
}

// take gets one piece from t, whose mutex the caller has locked and take unlocks.
func (o *Owner) take(ctx context.Context, t *table, p *piece) (taken, error) {
	h := o.spare()
	got, out := t.request(h, p)
	t.mu.unlock()

	if ctx == nil {
		ctx = context.Background()
	}
	var err error
	switch out {
	case granted:
	case jammed:
		p.stepAside(ctx)
		return got, errAgain
	case refused:
		err = ErrWouldBlock
	case shut:
		err = ErrClosed
	default:
		err = o.await(ctx, out, p)
	}
	if err == nil && got.before == Null {
		o.held = o.held[:len(o.held)+1]
	}
	return got, err
}

// spare returns the holder just past the end of o.held.
func (o *Owner) spare() *holder {
	n := len(o.held)
	if n == cap(o.held) {
		o.held = append(o.held, nil)[:n]
	}
	slot := &o.held[:n+1][n]
	if *slot == nil {
		*slot = &holder{owner: o}
	}
	return *slot
}

// giveBack undoes the pieces of a failed request, last first.
func (o *Owner) giveBack() {
	var todo chores
	for i := len(o.taken) - 1; i >= 0; i-- {
		h, before := o.taken[i].holder, o.taken[i].before
		if h.mode == before {
			continue
		}
		t := lockTable(&h.table)
		t.lower(h, before, trace.Undo)
		t.leave(&todo)
		if before == Null {
			o.held = o.held[:len(o.held)-1]
		}
	}
	o.wait.witness = nil
	o.m.do(todo)
}

// Release gives up every lock and ends the transaction. The owner can be used again.
func (o *Owner) Release() {
	if !o.active {
		return
	}
	var todo chores
	var wanted []Range
	for i := 0; i < len(o.held); {
		t := lockTable(&o.held[i].table)
		for end := min(i+lotSize, len(o.held)); i < end && o.held[i].table.Load() == t; i++ {
			h := o.held[i]
			if o.victim && h.mode == Exclusive {
				wanted = append(wanted, h.sub.extent().Clone())
			}
			if h.read && !o.failed {
				t.feedback(h)
			}
			t.lower(h, Null, 0)
		}
		t.leave(&todo)
	}
	if wanted != nil {
		o.learned = o.learned.with(wanted...)
	}
	o.held, o.wait.witness = o.held[:0], nil
	if cap(o.held) > spareHolders {
		o.held = nil
	}
	o.active, o.released = false, true
	if o.m.tracer.On() {
		o.m.tracer.Emit(trace.Event{Kind: trace.Release, Owner: o.id})
	}
	o.m.do(todo)
	if todo.woke {
		runtime.Gosched() // see convoy.go
	}
}

// chores are what a table leaves for the owner to do outside its mutex.
type chores struct {
	sweep int  // sublocks to sweep
	split bool // a sublock that held up a split is out of use
	woke  bool // a sleeping waiter was granted its lock
}

func (m *Manager) do(c chores) {
	if c.sweep > 0 {
		m.sweep(c.sweep)
	}
	if c.split {
		m.finishSplits()
	}
}
