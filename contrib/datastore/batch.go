package kvds

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	ds "github.com/ipfs/go-datastore"

	"github.com/boltwork/boltwork/kv"
)

// A batch's transaction takes no further write once it has this many, or this
// many bytes. So a batch of any size stays within kv's limits.
const (
	partWrites = 1 << 16
	partBytes  = 64 << 20
)

// Batch returns a batch, which takes no lock before Commit and may be used again
// after it. Up to 65,536 keys and 64 MiB commit as one transaction; a larger
// batch commits as several. A Commit that failed may be tried again.
func (d *Datastore) Batch(context.Context) (ds.Batch, error) {
	return &batch{db: d.db, writes: make(map[string]write)}, nil
}

type batch struct {
	db *kv.DB

	mu     sync.Mutex
	writes map[string]write // the last of each key, until it is committed
}

type write struct {
	value   []byte
	deleted bool
}

func (b *batch) Put(_ context.Context, key ds.Key, value []byte) error {
	return b.add(key.String(), write{value: value})
}

func (b *batch) Delete(_ context.Context, key ds.Key) error {
	return b.add(key.String(), write{deleted: true})
}

// add checks sizes now, so that one bad write cannot fail the rest at Commit.
func (b *batch) add(key string, w write) error {
	if len(key) > kv.MaxKeySize || len(w.value) > kv.MaxValueSize {
		return fmt.Errorf("%w: a key of %d bytes and a value of %d; the limits are %d and %d",
			kv.ErrTooLarge, len(key), len(w.value), kv.MaxKeySize, kv.MaxValueSize)
	}
	w.value = bytes.Clone(w.value)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.writes[key] = w
	return nil
}

// Commit writes in key order, so that batches never deadlock with one another.
func (b *batch) Commit(ctx context.Context) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for rest := slices.Sorted(maps.Keys(b.writes)); len(rest) > 0; {
		n := 0
		for size := 0; n < min(len(rest), partWrites) && size < partBytes; n++ {
			size += len(rest[n]) + len(b.writes[rest[n]].value)
		}
		if err := b.db.Update(ctx, func(tx *kv.Tx) error { return b.apply(tx, rest[:n]) }); err != nil {
			return err
		}
		for _, key := range rest[:n] {
			delete(b.writes, key)
		}
		rest = rest[n:]
	}
	return nil
}

func (b *batch) apply(tx *kv.Tx, keys []string) (err error) {
	for _, key := range keys {
		if w := b.writes[key]; w.deleted {
			err = tx.Delete([]byte(key))
		} else {
			err = tx.Put([]byte(key), w.value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
