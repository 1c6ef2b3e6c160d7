// Package extsort sorts more records than fit in memory, through one scratch
// file. Of records with the same key, the last one added is kept.
package extsort

import (
	"bytes"
	"cmp"
	"errors"
	"hash/crc32"
	"os"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/boltwork/boltwork/internal/batch"
	"github.com/boltwork/boltwork/internal/ordered"
	"github.com/boltwork/boltwork/keys"
)

// A Sorter gathers records into sorted runs. One run fills while the one before
// is sorted and written.
type Sorter struct {
	file    *os.File
	runSize int
	filling buffer
	spills  errgroup.Group
	busy    atomic.Bool // a spill is in progress

	// These belong to the spill in progress, if there is one.
	spilling buffer
	runs     []run
	size     int64
	span     keys.Range
}

// A buffer is a batch, and where in it each record begins.
type buffer struct {
	data  []byte
	items []ordered.Item
}

const itemSize = 24

// A run is sorted records, as batches that can be read on their own.
type run []segment

type segment struct {
	first  []byte // its least key
	offset int64
	size   int
	crc    uint32
	totals Totals
}

const segmentSize = 64 << 10

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Totals counts records, and the bytes of their keys and values.
type Totals struct{ Records, Bytes int64 }

func (t *Totals) add(op *batch.Op) {
	t.Records++
	t.Bytes += int64(len(op.Key) + len(op.Value))
}

// New returns a Sorter that uses about memory bytes, and a scratch file in dir
// whose name matches pattern.
func New(dir, pattern string, memory int64) (*Sorter, error) {
	file, err := os.CreateTemp(dir, pattern)
	if err != nil {
		return nil, err
	}
	return &Sorter{file: file, runSize: int(min(memory/2, 1<<30))}, nil
}

// Close removes the scratch file.
func (s *Sorter) Close() {
	_ = s.spills.Wait()
	_ = s.file.Close()
	_ = os.Remove(s.file.Name())
}

// Add copies a record.
func (s *Sorter) Add(op *batch.Op) error {
	b := &s.filling
	if need := len(b.data) + len(op.Key) + len(op.Value) + 32; need > cap(b.data) {
		b.data = slices.Grow(b.data, max(min(8*need, s.runSize+segmentSize), need)-len(b.data)) // append would copy it many times
	}
	b.items = append(b.items, ordered.Item{Ref: uint32(len(b.data))})
	if b.data = batch.Append(b.data, op); len(b.data)+itemSize*len(b.items) < s.runSize {
		return nil
	}
	return s.startSpill()
}

func (s *Sorter) startSpill() error {
	if len(s.filling.items) == 0 {
		return s.spills.Wait()
	}
	sorted := s.busy.Load()
	if sorted { // rather than wait idle for the spill before
		s.filling.sort()
	}
	if err := s.spills.Wait(); err != nil {
		return err
	}
	s.spilling, s.filling = s.filling, buffer{s.spilling.data[:0], s.spilling.items[:0]}
	s.busy.Store(true)
	s.spills.Go(func() error {
		defer s.busy.Store(false)
		if !sorted {
			s.spilling.sort()
		}
		return s.spill()
	})
	return nil
}

// Finish ends the input, and returns the least range that holds it; that is
// empty if the input was.
func (s *Sorter) Finish() (keys.Range, error) {
	if err := errors.Join(s.startSpill(), s.spills.Wait()); err != nil || len(s.runs) == 0 {
		return keys.Range{End: []byte{}}, err
	}
	s.filling, s.spilling = buffer{}, buffer{}
	return s.span, nil
}

func (b *buffer) op(it ordered.Item) (op batch.Op) {
	r := batch.Reader(b.data[it.Ref:])
	r.Next(&op)
	return op
}

func (b *buffer) sort() {
	// The prefix that all keys share would only crowd the items.
	prefix := b.op(b.items[0]).Key
	for _, it := range b.items {
		prefix = prefix[:keys.CommonPrefix(prefix, b.op(it).Key)]
	}
	for i, it := range b.items {
		b.items[i] = ordered.NewItem(b.op(it).Key[len(prefix):], it.Ref)
	}
	slices.SortFunc(b.items, func(x, y ordered.Item) int {
		if order := x.Compare(y); order != 0 {
			return order
		}
		return cmp.Or(bytes.Compare(b.op(x).Key, b.op(y).Key), cmp.Compare(y.Ref, x.Ref)) // newest first
	})
}

func (s *Sorter) spill() error {
	b := &s.spilling
	var (
		r    run
		seg  segment
		data []byte
		last []byte
	)
	flush := func() error {
		seg.offset, seg.size, seg.crc = s.size, len(data), crc32.Checksum(data, castagnoli)
		_, err := s.file.WriteAt(data, s.size)
		r, seg, data, s.size = append(r, seg), segment{}, data[:0], s.size+int64(len(data))
		return err
	}
	for i, it := range b.items {
		op := b.op(it)
		if i > 0 && bytes.Equal(op.Key, last) {
			continue
		}
		if len(data) > 0 && len(data)+len(op.Key)+len(op.Value) > segmentSize {
			if err := flush(); err != nil {
				return err
			}
		}
		if len(data) == 0 {
			seg.first = bytes.Clone(op.Key)
		}
		data, last = batch.Append(data, &op), op.Key
		seg.totals.add(&op)
	}
	err := flush()
	if len(s.runs) == 0 || bytes.Compare(r[0].first, s.span.Start) < 0 {
		s.span.Start = r[0].first
	}
	if bytes.Compare(last, s.span.End) >= 0 {
		s.span.End = keys.Next(last)
	}
	s.runs = append(s.runs, r)
	return err
}
