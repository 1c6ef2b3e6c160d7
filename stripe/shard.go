package stripe

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"go.etcd.io/bbolt"
)

// A shard is a file as of one bbolt commit. All its readers share one read
// transaction, each with a cursor of its own.
type shard struct {
	*file
	label    label
	seed     uint32
	pages    pages
	freelist uint32

	tx      *bbolt.Tx
	blocks  *bbolt.Bucket
	mapping uintptr
	walkers sync.Pool
	users   atomic.Int32 // layouts
}

// newShard pins f's latest commit, and reads its label. Nothing may be writing f.
func (f *file) newShard() (*shard, error) {
	s := &shard{file: f}
	var err error
	if s.pages, s.freelist, err = f.inspect(); err != nil {
		return nil, err
	}
	if s.tx, err = f.db.Begin(false); err != nil {
		return nil, f.damaged(err)
	}
	f.refs.Add(1)
	s.users.Store(1)
	if err := f.guard(s.readLabel); err != nil {
		s.release()
		return nil, f.damaged(err)
	}
	s.seed, s.mapping = s.label.seed(), f.db.Info().Data
	return s, nil
}

func (s *shard) readLabel() error {
	s.blocks = s.tx.Bucket(blocksBucket)
	bucket := s.tx.Bucket(labelBucket)
	if s.blocks == nil || bucket == nil {
		return errors.New("file is not a finished shard")
	}
	if err := s.pages.checkTree(uint64(bucket.Root()), reach{leaves: true}); err != nil {
		return err
	}
	if err := unseal(bucket.Get(labelBucket), &s.label); err != nil {
		return fmt.Errorf("shard label: %w", err)
	}
	return nil
}

func (s *shard) retain() *shard {
	s.users.Add(1)
	return s
}

func (s *shard) release() {
	if s.users.Add(-1) == 0 {
		_ = s.tx.Rollback() // it fails only if it has been done
		s.file.release()
	}
}

func (s *shard) entry() shardEntry {
	return shardEntry{ID: s.id, Start: s.bounds.Start, Applied: s.label.Applied, Txid: s.pages.txid, Freelist: s.freelist}
}

// size returns the bytes of the file that bbolt uses.
func (s *shard) size() int64 { return int64(s.pages.count) * pageSize }

func (s *shard) checkPages(r reach) error {
	if err := s.pages.checkTree(uint64(s.blocks.Root()), r); err != nil {
		return s.damaged(err)
	}
	return nil
}

// walker lends a walker over s, unless s is known to be damaged.
func (s *shard) walker() (*walker, error) {
	w, ok := s.walkers.Get().(*walker)
	if !ok {
		s.branches.Do(func() { _ = s.checkPages(reach{branches: true}) }) // the damage is recorded
		w = &walker{shard: s, cursor: s.blocks.Cursor()}
	}
	if err := s.damage.Load(); err != nil {
		return nil, err
	}
	return w, nil
}

// checkFile checks what the next Open will need of the file, beyond its blocks.
// If a later commit has replaced s, what s points to is no longer needed.
func (s *shard) checkFile() error {
	if s.obsolete.Load() {
		return nil
	}
	open, err := s.os.Stat()
	if err != nil {
		return err
	}
	if named, err := os.Stat(s.path); err != nil || !os.SameFile(open, named) {
		return s.damaged(errors.New("shard file has been removed or replaced"))
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	p, freelist, err := s.inspect()
	switch {
	case err != nil || p.txid > s.pages.txid:
		return err
	case p.txid < s.pages.txid || freelist != s.freelist:
		return s.damaged(errors.New("its meta page or its freelist is damaged"))
	}
	if err := s.guard((&shard{file: s.file, tx: s.tx, pages: s.pages}).readLabel); err != nil {
		return s.damaged(err)
	}
	return nil
}
