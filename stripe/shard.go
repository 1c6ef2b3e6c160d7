package stripe

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"go.etcd.io/bbolt"
)

// A shard is a file as of one bbolt commit. Its read transaction keeps bbolt from
// using that commit's pages again.
type shard struct {
	*file
	state
	label  label
	seed   uint32
	blocks tree

	tx      *bbolt.Tx
	walkers sync.Pool
	users   atomic.Int32 // layouts
}

// newShard pins f's latest commit, and reads its label. Nothing may be writing f.
func (f *file) newShard() (*shard, error) {
	s := &shard{file: f}
	var err error
	if s.state, err = f.inspect(); err != nil {
		return nil, err
	}
	if err := f.guard(func() (err error) { s.tx, err = f.begin(false); return err }); err != nil {
		return nil, f.damaged(err)
	}
	f.refs.Add(1)
	s.users.Store(1)
	if err := f.guard(func() (err error) { s.blocks, err = s.readRoot(&s.label); return err }); err != nil {
		s.release()
		return nil, f.damaged(err)
	}
	s.seed = s.label.seed()
	return s, nil
}

// readRoot checks the root page, decodes the label into l, and finds the blocks.
func (s *shard) readRoot(l *label) (blocks tree, err error) {
	if s.count > uint64(len(s.mapping)/pageSize) {
		return tree{}, errors.New("file has been replaced")
	}
	root := tree{file: s.mapping[:s.size()], free: s.free, root: s.root}
	if err := root.check(reach{leaves: true}, bucketElement); err != nil {
		return tree{}, err
	}
	labels, err := root.bucket(labelBucket)
	if err == nil {
		err = labels.check(reach{leaves: true}, 0)
	}
	if err != nil {
		return tree{}, err
	}
	key, value, err := (&treeCursor{tree: &labels}).seek(nil)
	if err != nil || string(key) != string(labelBucket) {
		return tree{}, errors.New("its label is missing")
	}
	if err := unseal(value, l); err != nil {
		return tree{}, fmt.Errorf("shard label: %w", err)
	}
	return root.bucket(blocksBucket)
}

func (s *shard) retain() *shard {
	s.users.Add(1)
	return s
}

func (s *shard) release() {
	if s.users.Add(-1) > 0 {
		return
	}
	if !s.wedged.Load() {
		_ = s.tx.Rollback() // it fails only if it has been done
	}
	s.file.release()
}

func (s *shard) entry() shardEntry {
	return shardEntry{ID: s.id, Start: s.bounds.Start, Applied: s.label.Applied, Txid: s.txid, Freelist: s.freelistSum}
}

// size returns the bytes of the file that bbolt uses.
func (s *shard) size() int64 { return int64(s.count) * pageSize }

func (s *shard) checkPages(r reach) error {
	if err := s.guard(func() error { return s.blocks.check(r, 0) }); err != nil {
		return s.damaged(err)
	}
	return nil
}

// walker lends a walker over s, unless s is known to be damaged.
func (s *shard) walker() (*walker, error) {
	if err := s.damage.Load(); err != nil {
		return nil, err
	}
	w, ok := s.walkers.Get().(*walker)
	if !ok {
		w = &walker{shard: s, cursor: treeCursor{tree: &s.blocks}}
	}
	return w, nil
}

var errRolledBack = errors.New("file has been rolled back, or its meta page is damaged")

// rolledBack reports whether an older copy has been written over the file, in
// which all would verify. It reads the mapping.
func (s *shard) rolledBack() bool {
	txid := s.mapping[s.txid%2*pageSize+pageHeaderSize+metaTxid:]
	if native.Uint64(txid) >= s.txid {
		return false
	}
	s.writing.Lock() // bbolt may have been half way through the number
	defer s.writing.Unlock()
	return native.Uint64(txid) < s.txid
}

// checkFile checks what the next Open will need of the file, beyond its blocks.
// If a later commit has replaced s, what s points to is no longer needed.
func (s *shard) checkFile() error {
	open, err := s.os.Stat()
	if err != nil {
		return err
	}
	named, err := os.Stat(s.path)
	switch {
	case s.obsolete.Load():
		return nil
	case err != nil && !errors.Is(err, os.ErrNotExist):
		return err
	case err != nil || !os.SameFile(open, named):
		// The open file may now be the only copy, so reads and backups go on.
		err := s.describe(errors.New("shard file has been removed or replaced"))
		s.store.fail(err)
		return err
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	now, err := s.inspect()
	switch {
	case err != nil || now.txid > s.txid:
		return err
	case now.txid < s.txid:
		return s.damaged(errRolledBack)
	case now.freelistSum != s.freelistSum:
		return s.damaged(errors.New("its freelist is damaged"))
	}
	err = s.guard(func() error {
		var l label
		blocks, err := s.readRoot(&l)
		if err == nil && (blocks.root != s.blocks.root || l.seed() != s.seed || l.Digest != s.label.Digest) {
			err = badPage(s.root)
		}
		return err
	})
	if err != nil {
		return s.damaged(err)
	}
	return nil
}
