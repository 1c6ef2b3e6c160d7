package kv

import (
	"context"
	"errors"

	"github.com/boltwork/boltwork/wal"
)

// Check reads the manifest and every shard in full, while the store stays in use,
// and returns the damage that it finds: one [CorruptError] for each file. It
// checkpoints first, so that nothing rests on the log; on a read-only store it
// reads the log instead.
func (db *DB) Check(ctx context.Context) error {
	if err := db.usable(ctx); err != nil {
		return err
	}
	ctx, cancel := db.untilClose(ctx)
	defer cancel()
	found := []error{db.withUpkeep(ctx, func() error {
		if err := db.store.CheckManifest(); err != nil || db.stopped() != nil {
			return err
		}
		if db.log != nil {
			return db.flush(db.log.Rotate)
		}
		_, err := wal.Replay(db.dir, db.logStart(), func(uint64, []byte) error { return nil })
		return err
	})}
	if errors.Is(found[0], ErrStopped) && errors.Is(found[0], ErrCorrupt) {
		found = nil // a shard, which is reported below
	}
	p, _, err := db.pinAt(db.lanes.pick(), db.published)
	if err != nil {
		return err
	}
	defer p.release()
	for i := 0; i <= len(p.layout.Bounds()); i++ {
		if found = append(found, p.layout.CheckShard(ctx, i)); ctx.Err() != nil {
			return causeOf(ctx, ctx.Err())
		}
	}
	return errors.Join(found...)
}
