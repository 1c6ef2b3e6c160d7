package kvraft

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/raft"

	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/kv"
)

// MaxEntrySize bounds an entry's Data and Extensions, together.
const MaxEntrySize = kv.MaxValueSize - entryHeaderSize

// The first byte of a key says what it holds.
const (
	entryTag  = 'e' // then the index, big-endian
	stableTag = 's' // then the StableStore's key
)

// A LogStore is a [raft.LogStore] and a [raft.StableStore]. Each write is atomic,
// and durable when it returns. Its methods may be called from any goroutine.
type LogStore struct{ db *kv.DB }

var (
	_ raft.LogStore    = (*LogStore)(nil)
	_ raft.StableStore = (*LogStore)(nil)
)

// OpenLogStore opens or creates the log in dir. opts may be nil. NoSync is
// refused, since Raft is safe only if no node forgets an entry or a vote.
func OpenLogStore(dir string, opts *kv.Options) (*LogStore, error) {
	if opts != nil && opts.NoSync {
		return nil, fmt.Errorf("%w: Raft's log cannot be opened with NoSync", kv.ErrInvalid)
	}
	db, err := kv.Open(dir, opts)
	if err != nil {
		return nil, err
	}
	return &LogStore{db}, nil
}

// Close closes the log. Shut Raft down first.
func (s *LogStore) Close() error { return s.db.Close() }

func entryKey(index uint64) []byte {
	return be.AppendUint64(append(make([]byte, 0, 9), entryTag), index)
}

func stableKey(key []byte) []byte { return append([]byte{stableTag}, key...) }

var allEntries = kv.Prefix([]byte{entryTag})

// FirstIndex returns the least index in the log, or 0 if it is empty.
func (s *LogStore) FirstIndex() (uint64, error) { return s.edge(kv.KeysOnly, kv.Limit(1)) }

// LastIndex returns the greatest index in the log, or 0 if it is empty.
func (s *LogStore) LastIndex() (uint64, error) { return s.edge(kv.KeysOnly, kv.Limit(1), kv.Reverse) }

func (s *LogStore) edge(opts ...kv.ScanOption) (index uint64, err error) {
	err = s.db.View(context.Background(), func(snapshot *kv.Snapshot) error {
		for key := range snapshot.Scan(allEntries, opts...) {
			index, err = decodeUint64("an entry's key", key[1:])
		}
		return err
	})
	return index, err
}

// GetLog reads the entry at index into entry, or returns [raft.ErrLogNotFound].
func (s *LogStore) GetLog(index uint64, entry *raft.Log) error {
	value, err := s.db.Get(context.Background(), entryKey(index))
	if errors.Is(err, kv.ErrNotFound) {
		return raft.ErrLogNotFound // bare: Raft compares it with ==
	} else if err != nil {
		return err
	}
	*entry, err = decodeEntry(index, value)
	return err
}

// StoreLog stores one entry.
func (s *LogStore) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

// StoreLogs stores entries with one sync. Together they must fit [kv.MaxTxSize].
func (s *LogStore) StoreLogs(entries []*raft.Log) error {
	return s.db.Update(context.Background(), func(tx *kv.Tx) error {
		value := make([]byte, 0, 256)
		for _, e := range entries {
			value = appendEntry(value[:0], e)
			if err := tx.Put(entryKey(e.Index), value); err != nil {
				return fmt.Errorf("log entry %d: %w", e.Index, err)
			}
		}
		return nil
	})
}

// DeleteRange deletes the entries from first to last, both included. It writes
// one record, however many they are.
func (s *LogStore) DeleteRange(first, last uint64) error {
	if first > last {
		return nil
	}
	return s.db.Update(context.Background(), func(tx *kv.Tx) error {
		return tx.DeleteRange(kv.Between(entryKey(first), keys.Next(entryKey(last))))
	})
}

// Set stores a value, apart from the entries.
func (s *LogStore) Set(key, value []byte) error {
	return s.db.Put(context.Background(), stableKey(key), value)
}

// Get returns what Set stored. A missing key gives nil, and no error.
func (s *LogStore) Get(key []byte) ([]byte, error) {
	value, err := s.db.Get(context.Background(), stableKey(key))
	if errors.Is(err, kv.ErrNotFound) {
		return nil, nil
	}
	return value, err
}

// SetUint64 is Set for a number.
func (s *LogStore) SetUint64(key []byte, value uint64) error {
	return s.Set(key, be.AppendUint64(nil, value))
}

// GetUint64 returns what SetUint64 stored. A missing key gives 0, and no error.
func (s *LogStore) GetUint64(key []byte) (uint64, error) {
	value, err := s.Get(key)
	if value == nil {
		return 0, err
	}
	return decodeUint64("the stored value", value)
}
