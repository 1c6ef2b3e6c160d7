package engine

import (
	"context"
	"errors"
	"iter"
)

// InBatches serves a Store.Load that has to commit as it goes. It hands write
// copies of the records, some MiB at a time, which last until write returns.
func InBatches(ctx context.Context, records iter.Seq2[[]byte, []byte], write func(batch iter.Seq2[[]byte, []byte]) error) error {
	const batchBytes = 16 << 20
	var (
		arena []byte
		pairs [][2][]byte
	)
	batch := func(yield func(key, value []byte) bool) {
		for _, pair := range pairs {
			if !yield(pair[0], pair[1]) {
				return
			}
		}
	}
	for key, value := range records {
		start := len(arena)
		arena = append(append(arena, key...), value...)
		pairs = append(pairs, [2][]byte{arena[start : start+len(key)], arena[start+len(key):]})
		if len(arena) < batchBytes {
			continue
		}
		if err := errors.Join(write(batch), ctx.Err()); err != nil {
			return err
		}
		arena, pairs = arena[:0], pairs[:0]
	}
	return write(batch)
}

// LoadByUpdates is a Store.Load made of large transactions.
func LoadByUpdates(ctx context.Context, c Client, records iter.Seq2[[]byte, []byte]) error {
	return InBatches(ctx, records, func(batch iter.Seq2[[]byte, []byte]) error {
		return c.Update(nil, func(tx Tx) error {
			for key, value := range batch {
				if err := tx.Put(key, value); err != nil {
					return err
				}
			}
			return nil
		})
	})
}
