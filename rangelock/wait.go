package rangelock

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/boltwork/boltwork/internal/spin"
	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/trace"
)

// A waiter is an owner's request on the slow path. The owner lends it to a
// table, whose mutex guards it while table is not nil.
type waiter struct {
	table  atomic.Pointer[table]
	holder *holder  // the waiting holder
	held   *holder  // what the owner already has on that sublock, or nil
	ticket uint64   // its place among all waiters
	passed []*queue // queues that it does not wait for, because they wait for its owner
	err    error    // the outcome
	leader *Owner   // its first blocker's owner; polling is worth while as long as that is awake

	// The waiter watches one of its blockers, and is looked at again only when
	// that one leaves. These link it into the blocker's list of watchers.
	next *waiter
	link **waiter

	// witness is the owner's holder that last let it pass a queue. It saves a
	// search for each of a long run of requests inside a waiting range.
	witness *holder

	visit uint64 // the last deadlock search to reach it; guarded by Manager.mu

	asleep atomic.Bool
	wake   chan struct{} // made before asleep is first set; may hold a stale token
	timer  *time.Timer
}

// lockTable locks the table that p points to, which a split may change, and
// returns it. It returns nil if p is nil.
func lockTable(p *atomic.Pointer[table]) *table {
	for {
		t := p.Load()
		if t == nil {
			return nil
		}
		t.mu.lock()
		if p.Load() == t {
			return t
		}
		t.mu.unlock()
	}
}

// notify ends w's wait and hands w back to its owner. It is the only thing that
// goes from a table up to an owner; it takes no mutex and cannot block.
func (t *table) notify(w *waiter, err error) {
	w.err = err
	t.waiters.Add(-1)
	w.table.Store(nil)
	if w.asleep.Load() {
		t.todo.woke = true
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
}

// await returns the outcome of the queued request for p.
func (o *Owner) await(ctx context.Context, out outcome, p *piece) error {
	w := &o.wait
	if err := ctx.Err(); err != nil {
		o.withdraw(err)
	} else if out == queuedInChain {
		o.m.breakCycles(w)
	}
	spin.Poll(func() bool { return !o.waits() || w.leader.wait.asleep.Load() })
	var slept time.Duration
	if o.waits() {
		slept = o.sleep(ctx)
	}

	err := w.err
	if err != nil {
		o.failed = true
		if errors.Is(err, ErrDeadlock) {
			o.victim = true
			if p.Mode == Exclusive && p.shape == oneKey {
				o.learned = o.learned.with(keys.Single(p.Start))
			}
		}
	}
	if o.m.tracer.On() {
		o.traceLockTime(p.lockID, slept, err)
	}
	return err
}

// sleep parks the goroutine until its request has an outcome, and returns how
// long that took.
func (o *Owner) sleep(ctx context.Context) time.Duration {
	w, start := &o.wait, time.Now()
	if w.wake == nil {
		w.wake = make(chan struct{}, 1)
	}
	var timeout <-chan time.Time
	if o.m.timeout > 0 {
		if w.timer == nil {
			w.timer = time.NewTimer(o.m.timeout)
		} else {
			w.timer.Reset(o.m.timeout)
		}
		defer w.timer.Stop()
		timeout = w.timer.C
	}
	w.asleep.Store(true)
	for w.table.Load() != nil {
		select {
		case <-w.wake:
		case <-ctx.Done():
			o.withdraw(ctx.Err())
		case <-timeout:
			o.withdraw(ErrLockTimeout)
		}
	}
	w.asleep.Store(false)
	slept := time.Since(start)
	o.m.slept.Add(int64(slept))
	return slept
}

// withdraw fails the owner's request with err, unless it has an outcome already.
func (o *Owner) withdraw(err error) {
	w := &o.wait
	t := lockTable(&w.table)
	if t == nil {
		return
	}
	if errors.Is(err, ErrLockTimeout) {
		t.stats.Timeouts++
		err = &TimeoutError{Waiter: w.holder.info(), Blocker: t.culprit(w).info(), Timeout: o.m.timeout}
	}
	t.fail(w, err)
	var todo chores
	t.leave(&todo)
	o.m.do(todo)
}

func (o *Owner) traceLockTime(lock uint64, waited time.Duration, err error) {
	e := trace.Event{Kind: trace.LockTime, Owner: o.id, Lock: lock, Waited: waited}
	switch {
	case errors.Is(err, ErrDeadlock):
		e.Flags = trace.Victim
	case errors.Is(err, ErrLockTimeout):
		e.Flags = trace.Timeout
	case err != nil:
		e.Flags = trace.Canceled
	}
	o.m.tracer.Emit(e)
}
