package kv

import (
	"context"
	"time"
)

// A throttle keeps the memtables within the budget. While the shards are being
// written, the active memtable may fill only as fast as that work gets done. So
// writers that outrun it wait often and briefly, not once for all of it.
//
// DB.mu guards it.
type throttle struct {
	total     int64         // for both memtables
	full      int64         // the size at which to freeze the active one
	allowance int64         // a commit is admitted while the active memtable is smaller
	from, to  int64         // the allowance at the start and the end of the work in progress
	raised    chan struct{} // closed when it is worth another look; nil if nobody waits
	waiting   int           // writers that have stalled
	turn      chan struct{} // holds a token, unless the first of them has it
}

func (t *throttle) init(total int64, v *version) {
	t.total, t.turn = total, make(chan struct{}, 1)
	t.turn <- struct{}{}
	t.end(v)
}

// begin starts pacing writers. After a commit that overshot the whole budget,
// there is no room to share out.
func (t *throttle) begin(v *version) {
	used := v.active.Size()
	t.to = min(t.limit(), t.total-(v.memory()-used))
	t.from = min(used+(t.to-used)/4, t.to)
	t.allow(t.from)
}

// end stops pacing writers. A checkpoint of random keys costs as much as the
// store is large, however many they are. So a large store saves up more for each,
// and a small one leaves more room to go on writing meanwhile.
func (t *throttle) end(v *version) {
	if t.full = t.total / 16 * 7; v.layout.LiveBytes() > t.total {
		t.full = t.total / 4 * 3
	}
	t.full = max(t.full, 1)
	t.allow(t.limit())
}

// limit lies beyond full, so that writers need not wait for the housekeeper to wake.
func (t *throttle) limit() int64 { return t.full + t.total/8 }

// progress keeps back some room for the syncs that end the work.
func (t *throttle) progress(done float64) {
	t.allow(max(t.allowance, t.from+int64(0.9*done*float64(t.to-t.from))))
}

func (t *throttle) allow(size int64) {
	if t.allowance = size; t.raised != nil {
		close(t.raised)
		t.raised = nil
	}
}

// dueLocked reports whether the active memtable is full.
func (db *DB) dueLocked() bool { return db.current.Load().active.Size() >= db.throttle.full }

// admitLocked waits until a commit may go in. It may unlock mu meanwhile.
// Writers that have to wait take turns, so that none waits for long.
func (db *DB) admitLocked(ctx context.Context) error {
	t := &db.throttle
	hasRoom := func() bool { return db.current.Load().active.Size() < t.allowance }
	if err := db.writable(ctx); err != nil || t.waiting == 0 && hasRoom() {
		return err
	}
	db.counters.stalls.Add(1)
	t.waiting++
	defer func(began time.Time) {
		t.waiting--
		db.counters.stallTime.Add(int64(time.Since(began)))
	}(time.Now())

	if db.receiveUnlocked(ctx, t.turn) {
		defer func() { t.turn <- struct{}{} }()
	}
	for {
		if err := db.writable(ctx); err != nil || hasRoom() {
			return err
		}
		if t.raised == nil {
			t.raised = make(chan struct{})
		}
		db.requestCheckpoint()
		db.receiveUnlocked(ctx, t.raised)
	}
}

// receiveUnlocked unlocks mu while it waits for c. It returns false if ctx ends or
// the store closes first.
func (db *DB) receiveUnlocked(ctx context.Context, c <-chan struct{}) bool {
	db.mu.Unlock()
	defer db.mu.Lock()
	select {
	case <-c:
		return true
	case <-ctx.Done():
	case <-db.closing.Done():
	}
	return false
}
