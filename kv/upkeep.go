package kv

import (
	"context"
	"errors"
	"time"

	"github.com/boltwork/boltwork/stripe"
)

const (
	// The housekeeper looks round this often, besides when a memtable fills.
	tickInterval = time.Second
	// A store that logs less than this in a tick is quiet.
	quietBytes = 64 << 10
	// After upkeep fails, for want of disk say, it is left alone this long.
	retryInterval = 30 * time.Second
)

// A housekeeper is the store's one standing goroutine. It checkpoints, and gives
// back the space of what has been deleted or has expired.
type housekeeper struct {
	db        *DB
	logged    int64     // the log's bytes at the last tick
	shrunk    bool      // the log has been since the store was last busy
	restUntil time.Time // before this, only a full memtable or an idle store is worth a checkpoint
	retryAt   time.Time
}

func (db *DB) requestCheckpoint() {
	select {
	case db.wake <- struct{}{}:
	default:
	}
}

func (db *DB) keepHouse() {
	h := housekeeper{db: db, shrunk: true, restUntil: time.Now().Add(2 * tickInterval)}
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for db.stopped() == nil {
		work := h.onRequest
		select {
		case <-db.closing.Done():
			return
		case <-db.wake:
		case <-ticker.C:
			work = h.onTick
		}
		_ = db.withUpkeep(db.closing, work) // an error that matters stops the store
	}
	db.mu.Lock()
	db.throttle.end(db.current.Load())
	db.endWatchersLocked(db.stopped())
	db.mu.Unlock()
	db.opts.Logger.Error("writes have stopped", "dir", db.dir, "error", db.stopped())
}

// withUpkeep runs work with DB.upkeep held.
func (db *DB) withUpkeep(ctx context.Context, work func() error) error {
	select {
	case db.upkeep <- struct{}{}:
		defer func() { <-db.upkeep }()
	case <-ctx.Done():
	case <-db.closing.Done():
	}
	if err := db.usable(ctx); err != nil {
		return err
	}
	return work()
}

func (h *housekeeper) onRequest() error {
	h.db.mu.Lock()
	due := h.db.dueLocked()
	h.db.mu.Unlock()
	if !due {
		return nil
	}
	return h.paced(h.db.checkpoint)
}

// paced runs a checkpoint, and sees to it that those not forced take under a tenth
// of the time.
func (h *housekeeper) paced(checkpoint func() error) error {
	began := time.Now()
	err := checkpoint()
	h.restUntil = time.Now().Add(max(2*tickInterval, 10*time.Since(began)))
	return err
}

func (h *housekeeper) onTick() error {
	db := h.db
	grown := db.log.Stats().BytesWritten - h.logged
	h.logged += grown
	h.shrunk = h.shrunk && grown < quietBytes
	rested := time.Now().After(h.restUntil)
	switch {
	case (grown == 0 || grown < quietBytes && rested) && (!h.shrunk || db.unflushed()):
		h.shrunk = true
		if err := h.paced(func() error { return db.flush(db.log.Shrink) }); err != nil {
			return err
		}
	case rested && db.current.Load().active.HasDeletedRanges():
		if err := h.paced(db.checkpoint); err != nil {
			return err
		}
	}
	if time.Now().Before(h.retryAt) || !db.store.NeedsUpkeep(db.lanes.horizon()) {
		return nil
	}
	// More is done at the next tick, or now if the store has nothing else to do.
	for began := time.Now(); ; {
		more, err := db.tidy(db.closing, 0)
		if err != nil && !errors.Is(err, context.Canceled) {
			h.retryAt = time.Now().Add(retryInterval)
			db.opts.Logger.Warn("cannot reclaim space", "dir", db.dir, "error", err)
		}
		if err != nil || !more || len(db.wake) > 0 || time.Since(began) > tickInterval {
			return err
		}
	}
}

// flush has the log move to a new segment, by Shrink or Rotate, and checkpoints
// so that the old ones go.
func (db *DB) flush(moveOn func() error) error {
	if err := moveOn(); err != nil {
		return db.stop(err)
	}
	return db.checkpoint()
}

// tidy does one round of splitting, merging and compacting.
func (db *DB) tidy(ctx context.Context, compactBelow uint64) (more bool, err error) {
	report, err := db.writeShards(ctx, stripe.Batch{Mark: db.store.Mark(), CompactBelow: compactBelow})
	return report.More, err
}

// Compact gives back now the space that the store would give back in time: it
// empties the log, and rewrites each shard that has room to spare. Writes go on
// meanwhile. Files that an open snapshot reads stay until it is closed.
func (db *DB) Compact(ctx context.Context) error {
	if err := db.writable(ctx); err != nil {
		return err
	}
	ctx, cancel := db.untilClose(ctx)
	defer cancel()
	var below uint64
	err := db.withUpkeep(ctx, func() error {
		err := db.flush(db.log.Shrink)
		below = db.store.NextID()
		return err
	})
	for more := true; more && err == nil; {
		err = db.withUpkeep(ctx, func() (err error) {
			more, err = db.tidy(ctx, below)
			return err
		})
	}
	return causeOf(ctx, err)
}
