package kv

import (
	"context"
	"time"

	"github.com/boltwork/boltwork/internal/memtable"
)

// A throttle keeps the memtables within the budget. While the shards are being
// written, the active memtable may fill only as fast as that work gets done. So
// writers that outrun it wait often and briefly, not once for all of it.
//
// DB.mu guards it, apart from limit, which never changes.
type throttle struct {
	limit     int64         // on one memtable
	allowance int64         // a commit is admitted while the active memtable is smaller
	from, to  int64         // the allowance at the start and the end of the work in progress
	raised    chan struct{} // closed when it is worth another look; nil if nobody waits
}

func (t *throttle) init(limit int64) { t.limit, t.allowance = limit, limit }

// due reports whether to freeze a table. That is a little before it is full, so
// that writers need not wait for the housekeeper to wake.
func (t *throttle) due(table *memtable.Table) bool { return table.Size() >= t.limit-t.limit/8 }

// begin starts pacing writers. After a commit that overshot the whole budget,
// there is no room to share out.
func (t *throttle) begin(v *version) {
	used := v.active.Size()
	t.to = min(t.limit, 2*t.limit-(v.memory()-used))
	t.from = min(used+(t.to-used)/4, t.to)
	t.allow(t.from)
}

// progress keeps back some room for the syncs that end the work.
func (t *throttle) progress(done float64) {
	t.allow(max(t.allowance, t.from+int64(0.9*done*float64(t.to-t.from))))
}

func (t *throttle) end() { t.allow(t.limit) }

func (t *throttle) allow(size int64) {
	if t.allowance = size; t.raised != nil {
		close(t.raised)
		t.raised = nil
	}
}

// admitLocked waits until a commit may go in. It may unlock mu meanwhile.
func (db *DB) admitLocked(ctx context.Context) error {
	for stalled := false; ; stalled = true {
		if err := db.writable(ctx); err != nil {
			return err
		}
		t := &db.throttle
		if db.current.Load().active.Size() < t.allowance {
			return nil
		}
		if t.raised == nil {
			t.raised = make(chan struct{})
		}
		raised := t.raised
		db.mu.Unlock()
		if !stalled {
			db.counters.stalls.Add(1)
		}
		db.requestCheckpoint()
		began := time.Now()
		select {
		case <-raised:
		case <-ctx.Done():
		case <-db.closing.Done():
		}
		db.counters.stallTime.Add(int64(time.Since(began)))
		db.mu.Lock()
	}
}
