package kv

import (
	"context"
	"errors"
	"slices"

	"github.com/boltwork/boltwork/internal/batch"
	"github.com/boltwork/boltwork/wal"
)

// Check reads the manifest and every shard in full, while the store stays in use,
// and returns the damage that it finds: one [CorruptError] for each file. It
// checkpoints first, so that nothing rests on the log; if the store is read-only
// or its writes have stopped, it reads the log instead.
func (db *DB) Check(ctx context.Context) error {
	if err := db.usable(ctx); err != nil {
		return err
	}
	ctx, cancel := db.untilClose(ctx)
	defer cancel()
	var found []error
	var flushErr error
	err := db.withUpkeep(ctx, func() error {
		found = append(found, db.store.CheckManifest())
		if db.log != nil && db.stopped() == nil {
			flushErr = db.flush(db.log.Rotate)
		}
		if db.log == nil || db.stopped() != nil {
			found = append(found, db.checkLog())
		}
		return nil
	})
	if err != nil {
		return causeOf(ctx, err)
	}
	p, _, err := db.pinAt(db.lanes.pick(), publishedOnly)
	if err != nil {
		return err
	}
	defer p.release()
	for i := 0; i <= len(p.layout.Bounds()); i++ {
		if found = append(found, p.layout.CheckShard(ctx, i)); ctx.Err() != nil {
			return causeOf(ctx, ctx.Err())
		}
	}
	if !errors.Is(flushErr, ErrCorrupt) || !slices.ContainsFunc(found, func(err error) bool { return err != nil }) {
		found = append(found, flushErr) // else it is a shard that has been listed
	}
	return errors.Join(found...)
}

// checkLog verifies that the next Open will find every durable commit.
func (db *DB) checkLog() error {
	want := db.published()
	last, err := wal.Replay(db.dir, db.logStart(), func(_ uint64, record []byte) error { return batch.Validate(record) })
	if err == nil && last < want {
		return &CorruptError{Path: db.dir, Reason: "the newest commits are missing from the log"}
	}
	return err
}
