package stripe

import (
	"fmt"
	"os"

	"go.etcd.io/bbolt"

	"github.com/boltwork/boltwork/internal/vfs"
)

// flushSize bounds one bbolt transaction, whose pages all stay on the heap.
// Each file pools its own pages until the next collection, so small files use less.
const flushSize = 512 << 10

// A builder writes a new shard file from ascending records. Nothing names the
// file yet, so bbolt need not sync it and may remap it.
type builder struct {
	store  *Store
	path   string
	os     *os.File
	db     *bbolt.DB // nil once finished or abandoned
	label  label
	packer packer
}

// newBuilder begins a file that is expected to reach about size bytes.
func (s *Store) newBuilder(start []byte, size int64, applied uint64, now int64) (*builder, error) {
	b := &builder{store: s}
	b.label = label{Store: s.manifest.Store, Shard: s.nextShard.Add(1) - 1, Applied: applied, Through: applied, summary: summary{Born: now}}
	b.label.Range.Start = start
	b.packer = packer{seed: b.label.seed(), target: headTarget, summary: &b.label.summary}
	b.path = s.path(shardName(b.label.Shard))

	err := s.fs.Bolt(b.path, false, func() (err error) {
		if b.os, err = os.OpenFile(b.path, os.O_RDWR|os.O_CREATE|os.O_EXCL, vfs.FileMode); err != nil {
			return err
		}
		opts := boltOptions(b.os)
		opts.NoSync, opts.NoGrowSync = true, true
		opts.InitialMmapSize = int(min(size, 1<<28)) // a remap copies all that the transaction holds
		b.db, err = bbolt.Open(b.path, vfs.FileMode, opts)
		return err
	})
	if err != nil {
		return nil, b.failed(err)
	}
	return b, nil
}

// flush writes the finished blocks. The last flush adds the label.
func (b *builder) flush(last bool) error {
	e := edit{put: b.packer.blocks, fill: 1}
	if last {
		e.label = &b.label
	}
	if err := b.store.fs.Bolt(b.path, false, func() error { return b.store.write(b.db.Begin, e) }); err != nil {
		return b.failed(err)
	}
	vfs.WriteBehind(b.os)
	b.packer.reuse()
	return nil
}

// finish ends the shard at end, makes its contents durable and opens it.
func (b *builder) finish(end []byte) (*shard, error) {
	b.label.Range.End = end
	b.packer.finish(nil)
	if err := b.flush(true); err != nil {
		return nil, err
	}
	// The sync is of a descriptor opened after the writes. It still reports a
	// failure to write them back, as no other sync has.
	err := vfs.SyncFile(b.store.fs, b.path)
	if err == nil {
		err = b.db.Close()
	}
	if err != nil {
		return nil, b.failed(err)
	}
	sh, err := b.store.openShard(shardEntry{ID: b.label.Shard}, b.label.Range)
	if err != nil {
		return nil, b.failed(err)
	}
	b.db, b.os = nil, nil
	return sh, nil
}

func (b *builder) failed(err error) error {
	b.abandon()
	return fmt.Errorf("write %s: %w", b.path, err)
}

// abandon removes the file, unless it is finished.
func (b *builder) abandon() {
	if b.db != nil {
		_ = b.db.Close()
	}
	if b.os != nil {
		_ = b.store.fs.Remove(b.path) // or the next Open does
	}
	b.db, b.os = nil, nil
}

// An edit is one bbolt transaction on a shard file.
type edit struct {
	remove [][]byte
	put    []entry // ascending
	fill   float64 // how full a page is left when it splits
	label  *label  // may be nil
}

func (s *Store) write(begin func(writable bool) (*bbolt.Tx, error), e edit) error {
	tx, err := begin(true)
	if err != nil {
		return err
	}
	// Unlike the rollback in bbolt's Update, this reads no page, so it unlocks
	// even after a fault.
	defer func() { _ = tx.Rollback() }()
	if err := e.apply(tx); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	stats := tx.Stats()
	s.written.Add(stats.GetPageAlloc())
	return nil
}

func (e *edit) apply(tx *bbolt.Tx) error {
	blocks, err := tx.CreateBucketIfNotExists(blocksBucket)
	if err != nil {
		return err
	}
	blocks.FillPercent = e.fill
	for _, name := range e.remove {
		if err := blocks.Delete(name); err != nil {
			return err
		}
	}
	for _, block := range e.put {
		if err := blocks.Put(block.name, block.data); err != nil {
			return err
		}
	}
	if e.label == nil {
		return nil
	}
	labels, err := tx.CreateBucketIfNotExists(labelBucket)
	if err != nil {
		return err
	}
	return labels.Put(labelBucket, seal(e.label))
}
