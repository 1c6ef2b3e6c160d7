package enginetest

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/boltwork/boltwork/internal/bench/engine"
	"github.com/boltwork/boltwork/keys"
)

// A Record is a key and its value.
type Record struct{ Key, Value []byte }

// Faults make an engine wrong on purpose. Each may be nil, and each is called
// with the store locked.
type Faults struct {
	// Get changes what a Get finds: one record, or none.
	Get func(found []Record) []Record
	// Scan changes what a scan finds, unless it asks for the whole store.
	Scan func(found []Record) []Record
	// Commit changes what a transaction writes. A nil Value is a deletion.
	Commit func(writes []Record) []Record
	// Close changes what a store that was written to keeps.
	Close func(all []Record) []Record
}

// Faulty returns an engine that works in memory, under one mutex, and is right
// apart from its faults.
func Faulty(name string, role engine.Role, faults Faults) engine.Engine {
	return engine.Engine{Name: name, Role: role, Open: func(cfg engine.Config) (engine.Store, error) {
		s := &memory{path: filepath.Join(cfg.Dir, "records"), faults: faults}
		switch text, err := os.ReadFile(s.path); {
		case errors.Is(err, fs.ErrNotExist):
			return s, nil
		case err != nil:
			return nil, err
		default:
			return s, gob.NewDecoder(bytes.NewReader(text)).Decode(&s.records)
		}
	}}
}

type memory struct {
	path   string
	faults Faults

	mu      sync.Mutex // guards the fields below
	records []Record   // in key order
	written bool
}

func apply(fault func([]Record) []Record, records []Record) []Record {
	if fault == nil {
		return records
	}
	return fault(slices.Clone(records))
}

func (s *memory) find(key []byte) (int, bool) {
	return slices.BinarySearchFunc(s.records, key, func(r Record, key []byte) int { return bytes.Compare(r.Key, key) })
}

func (s *memory) Client() engine.Client { return s }

func (s *memory) Load(_ context.Context, records iter.Seq2[[]byte, []byte]) error {
	for key, value := range records {
		s.records = append(s.records, Record{bytes.Clone(key), bytes.Clone(value)})
	}
	return nil
}

func (s *memory) Close() error {
	if s.written {
		s.records = apply(s.faults.Close, s.records)
	}
	var text bytes.Buffer
	if err := gob.NewEncoder(&text).Encode(s.records); err != nil {
		return err
	}
	return os.WriteFile(s.path, text.Bytes(), 0o600)
}

func (s *memory) Get(key []byte) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return (&memoryTx{store: s}).Get(key)
}

func (s *memory) Scan(r keys.Range, opts engine.ScanOptions, visit engine.Visitor) error {
	return s.Update(nil, func(tx engine.Tx) error { return tx.Scan(r, opts, visit) })
}

func (s *memory) Put(key, value []byte) error {
	return s.Update(nil, func(tx engine.Tx) error { return tx.Put(key, value) })
}

func (s *memory) Update(_ []uint64, fn func(engine.Tx) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	tx := memoryTx{store: s}
	if err := fn(&tx); err != nil || len(tx.writes) == 0 {
		return err
	}
	s.written = true
	for _, w := range apply(s.faults.Commit, tx.writes) {
		switch i, found := s.find(w.Key); {
		case found && w.Value == nil:
			s.records = slices.Delete(s.records, i, i+1)
		case found:
			s.records[i] = w
		case w.Value != nil:
			s.records = slices.Insert(s.records, i, w)
		}
	}
	return nil
}

type memoryTx struct {
	store  *memory
	writes []Record
}

func (t *memoryTx) Put(key, value []byte) error {
	t.writes = append(t.writes, Record{bytes.Clone(key), append([]byte{}, value...)})
	return nil
}

func (t *memoryTx) Delete(key []byte) error {
	t.writes = append(t.writes, Record{Key: bytes.Clone(key)})
	return nil
}

func (t *memoryTx) Get(key []byte) ([]byte, error) {
	found := apply(t.store.faults.Get, t.within(keys.Single(key)))
	if len(found) == 0 {
		return nil, engine.ErrNotFound
	}
	return found[0].Value, nil
}

func (t *memoryTx) within(r keys.Range) []Record {
	start, _ := t.store.find(r.Start)
	end := len(t.store.records)
	if r.End != nil {
		end, _ = t.store.find(r.End)
	}
	return t.store.records[start:end]
}

func (t *memoryTx) Scan(r keys.Range, opts engine.ScanOptions, visit engine.Visitor) error {
	found := t.within(r)
	if opts.Reverse {
		found = slices.Clone(found)
		slices.Reverse(found)
	}
	if opts.Limit > 0 {
		found = found[:min(opts.Limit, len(found))]
	}
	if opts.Limit > 0 || !r.Equal(keys.All()) {
		found = apply(t.store.faults.Scan, found)
	}
	for _, record := range found {
		if err := visit(record.Key, record.Value); err != nil {
			return err
		}
	}
	return nil
}
