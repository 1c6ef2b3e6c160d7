package kv

import (
	"context"
	"fmt"
	"maps"
	"math"
	"sync"
	"sync/atomic"

	"github.com/boltwork/boltwork/internal/batch"
)

// Limits on sequences, which are all held in memory and in the manifest.
const (
	MaxSequences        = 10_000
	MaxSequenceNameSize = 256
)

// maxID is the greatest id, so that every id fits an int64.
const maxID uint64 = math.MaxInt64

// A sequence gives out ids from a block that it has reserved in the log.
type sequence struct {
	last    atomic.Uint64 // the last id claimed
	ceiling atomic.Uint64 // durably reserved

	mu    sync.Mutex // held while reserving; guards block
	block uint64     // the size of the last reservation
}

// Blocks grow with use, so a busy sequence seldom waits and a quiet one skips
// few ids when the store is reopened.
const minBlock, maxBlock = 32, 1 << 16

// NextID returns the next id of the sequence with this name, starting from 1.
// An id is greater than any that the sequence returned before, in this run or an
// earlier one, but some are skipped when the store is reopened.
//
// Sequences are apart from keys and from transactions: NextID takes no lock, may
// be called inside Update, and is not undone by a rollback.
func (db *DB) NextID(ctx context.Context, name string) (uint64, error) {
	s, err := db.sequence(ctx, name)
	if err != nil {
		return 0, err
	}
	id := s.last.Add(1)
	if id <= s.ceiling.Load() {
		return id, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if id > maxID {
		return 0, fmt.Errorf("%w: sequence %q has given out its last id, %d", ErrTooLarge, name, maxID)
	}
	if id > s.ceiling.Load() {
		s.block = min(max(2*s.block, minBlock), maxBlock)
		if err := db.reserve(ctx, name, s, min(id+s.block-1, maxID)); err != nil {
			return 0, err
		}
	}
	return id, nil
}

// NextID is [DB.NextID], except that an error spoils the transaction.
func (tx *Tx) NextID(name string) (uint64, error) {
	if err := tx.usable(); err != nil {
		return 0, err
	}
	id, err := tx.db.NextID(tx.ctx, name)
	return id, tx.spoil(err)
}

// AdvanceID makes every later id of a sequence greater than floor.
func (db *DB) AdvanceID(ctx context.Context, name string, floor uint64) error {
	if floor > maxID {
		return fmt.Errorf("%w: id %d; the limit is %d", ErrTooLarge, floor, maxID)
	}
	s, err := db.sequence(ctx, name)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for last := s.last.Load(); last < floor && !s.last.CompareAndSwap(last, floor); {
		last = s.last.Load()
	}
	if floor <= s.ceiling.Load() {
		return nil
	}
	return db.reserve(ctx, name, s, floor)
}

// Sequences returns, for each sequence, a number that no id so far exceeds.
func (db *DB) Sequences() map[string]uint64 {
	db.mu.Lock()
	defer db.mu.Unlock()
	return maps.Clone(db.reserved)
}

func (db *DB) sequence(ctx context.Context, name string) (*sequence, error) {
	if err := db.writable(ctx); err != nil {
		return nil, err
	}
	if s, ok := db.sequences.Load(name); ok {
		return s.(*sequence), nil
	}
	if err := checkSize("sequence name", len(name), MaxSequenceNameSize); err != nil {
		return nil, err
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	ceiling, known := db.reserved[name]
	if !known && len(db.reserved) >= MaxSequences {
		return nil, fmt.Errorf("%w: more than %d sequences", ErrTooLarge, MaxSequences)
	}
	db.reserved[name] = ceiling
	fresh := new(sequence)
	fresh.last.Store(ceiling)
	fresh.ceiling.Store(ceiling)
	s, _ := db.sequences.LoadOrStore(name, fresh)
	return s.(*sequence), nil
}

func (db *DB) reserve(ctx context.Context, name string, s *sequence, ceiling uint64) error {
	_, err := db.submit(ctx, 0, batch.Append(nil, &batch.Op{Kind: batch.Reserve, Key: []byte(name), Number: int64(ceiling)}))
	if err != nil {
		return err
	}
	// Even with NoSync, or a power cut would bring back ids that have been given out.
	if err := db.log.Sync(); err != nil {
		return db.stop(err)
	}
	s.ceiling.Store(ceiling)
	return nil
}
