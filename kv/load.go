package kv

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/boltwork/boltwork/internal/batch"
	"github.com/boltwork/boltwork/internal/extsort"
	"github.com/boltwork/boltwork/stripe"
)

// loadScratch matches the names of the files in which loads sort.
const loadScratch = "load-*.tmp"

// Load puts records that may be in any order and larger than memory, by building
// shards directly. It is all or nothing: an error from records or from ctx leaves
// the store as it was, as does any other but [ErrCommitUnknown]. It is durable on
// return, even with NoSync. Of records with the same key the last one wins, and
// loaded keys replace those in the store. The bytes of a record may be reused once
// it has been yielded.
//
// Load first sorts, in a scratch file as large as the records, while the store
// stays in use. It then locks everything from the least key to the greatest, and
// rewrites each shard that gets a key. Watches on that span end with [ErrWatchLost].
func (db *DB) Load(ctx context.Context, records iter.Seq2[Record, error]) error {
	return db.LoadIf(ctx, records, nil)
}

// LoadIf is Load, if check returns nil; otherwise it returns check's error and
// loads nothing. check runs once the span is locked, and what it reads stays locked
// until the load has committed. It may only read, and like the function of
// [DB.Update] it may run more than once. It is not run if there are no records.
func (db *DB) LoadIf(ctx context.Context, records iter.Seq2[Record, error], check func(*Tx) error) error {
	if err := db.writable(ctx); err != nil {
		return err
	}
	if records == nil {
		return errNilFunc
	}
	ctx, cancel := db.untilClose(ctx)
	defer cancel()
	sorter, err := extsort.New(db.dir, loadScratch, db.opts.MemoryBudget/2)
	if err != nil {
		return err
	}
	defer sorter.Close()
	span, err := sortRecords(ctx, sorter, records)
	if err != nil || span.Empty() {
		return causeOf(ctx, err)
	}

	loaded := false
	err = db.Update(ctx, func(tx *Tx) error {
		if err := tx.Lock(span, Exclusive); err != nil {
			return err
		}
		if err := runLoadCheck(tx, check); err != nil {
			return err
		}
		if err := db.withUpkeep(ctx, func() error { return db.loadShards(ctx, sorter) }); err != nil {
			return err
		}
		// It is durable. The log's part is only to number it and tell the watchers.
		loaded, tx.ctx = true, context.WithoutCancel(ctx)
		op := batch.RangeOp(batch.Loaded, span)
		seq, err := db.submit(tx.ctx, tx.id, batch.Append(nil, &op))
		if tx.read = seq; err != nil {
			return err
		}
		return db.awaitOthers(seq)
	}, Label("load"))
	if loaded {
		return nil
	}
	return causeOf(ctx, err)
}

func runLoadCheck(tx *Tx, check func(*Tx) error) error {
	if check == nil {
		return nil
	}
	// An error that check has swallowed has released the locks all the same.
	if err := outcome(check(tx), tx.usable()); err != nil {
		return err
	}
	if tx.writes.count > 0 {
		return fmt.Errorf("the check of a load is %w", ErrReadOnly)
	}
	return nil
}

func sortRecords(ctx context.Context, sorter *extsort.Sorter, records iter.Seq2[Record, error]) (Range, error) {
	var n int64
	for r, err := range records {
		if n++; err == nil {
			err = ctx.Err()
		}
		if err != nil {
			return Range{}, err
		}
		if err := checkRecord(r.Key, r.Value); err != nil {
			return Range{}, fmt.Errorf("record %d: %w", n, err)
		}
		if err := sorter.Add(&batch.Op{Kind: batch.Put, Key: r.Key, Value: r.Value, Number: toExpiry(r.Expires)}); err != nil {
			return Range{}, err
		}
	}
	return sorter.Finish()
}

// loadShards commits a load whose span is locked. The checkpoint leaves nothing
// of that span in a memtable or the log, where it would hide the loaded records.
func (db *DB) loadShards(ctx context.Context, sorter *extsort.Sorter) error {
	if db.unflushed() {
		if err := db.checkpoint(); err != nil {
			return err
		}
	}
	_, err := db.writeShards(ctx, stripe.Batch{Changes: sortedChanges{sorter}, Mark: db.store.Mark(), Atomic: true})
	if errors.Is(err, stripe.ErrUncertain) {
		return fmt.Errorf("%w: %w", ErrCommitUnknown, err)
	}
	return err
}

// sortedChanges presents a load's records to the shards.
type sortedChanges struct{ sorter *extsort.Sorter }

func (sortedChanges) Cleared(Range) []Range { return nil }

func (c sortedChanges) Measure(r Range) (changed bool, weight int64, err error) {
	t, err := c.sorter.Measure(r)
	return t.Records > 0, t.Bytes + t.Records*stripe.RecordOverhead, err
}

func (c sortedChanges) Each(r Range, visit func(*stripe.Change) error) error {
	var change stripe.Change
	return c.sorter.Each(r, func(op *batch.Op) error {
		change.Key, change.Value, change.Expiry = op.Key, op.Value, op.Number
		return visit(&change)
	})
}
