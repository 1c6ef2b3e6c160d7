package rangelock

import (
	"context"
	"math"
	"runtime"
	"time"
)

// A goroutine that is granted a lock in its sleep holds it uselessly until it
// runs, and all who want it meanwhile fall asleep too. Such a convoy, once long,
// stays long; and since every key in it is always held, each transaction that
// wants a second one risks a deadlock. Three habits keep the crowd in the
// scheduler's run queue instead, where it holds nothing. None affects safety.
//
//  1. A waiter polls before it sleeps.
//  2. An owner that holds nothing steps aside a few times before it joins a queue.
//  3. Release yields the processor when it has woken someone.

const (
	// An orderly queue costs little, so it is worth only a few yields. A tangled
	// one, in which owners wait with locks in hand, is worth more.
	fewYields  = 2
	manyYields = 32
	yieldTime  = 50 * time.Millisecond // ends the many, on a busy machine

	// tangleMemory is how many orderly waits make a table forget a tangled one.
	tangleMemory = 256
)

// A detour is how far one request has stepped aside.
type detour struct {
	yields int
	spent  time.Duration
}

// stepAside lets other goroutines run, among them any holder that has lost its processor.
func (d *detour) stepAside(ctx context.Context) {
	if d.yields++; d.yields <= fewYields {
		runtime.Gosched()
		return
	}
	start := time.Now()
	runtime.Gosched()
	if d.spent += time.Since(start); ctx.Err() != nil {
		d.yields = math.MaxInt
	}
}

// jams reports whether p's owner, which holds nothing, should step aside for b.
func (t *table) jams(b *holder, p *piece) bool {
	if !b.waiting && !b.owner.wait.asleep.Load() {
		return false
	}
	patience := min(t.tangle, 1)
	if p.shape != oneKey && b.sub.shape != oneKey {
		// Here each waiter costs a step to every request that overlaps it.
		patience = 1 + int(t.waiters.Load())/manyYields
	}
	return p.yields < fewYields || p.yields < patience*manyYields && p.spent < time.Duration(patience)*yieldTime
}

// noteWait keeps track of whether the table's queues are tangled.
func (t *table) noteWait(o *Owner) {
	if len(o.held) > 0 {
		t.tangle = tangleMemory
	} else if t.tangle > 0 {
		t.tangle--
	}
}
