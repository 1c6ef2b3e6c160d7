package stripe

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/boltwork/boltwork/internal/damage"
	"github.com/boltwork/boltwork/internal/vfs"
	"github.com/boltwork/boltwork/trace"
)

// ErrUncertain reports a failure to switch the manifest. The next Open finds
// the shards as they were before the switch or after it.
var ErrUncertain = errors.New("manifest may not be durable")

// Options adjust a [Store].
type Options struct {
	ReadOnly bool
	// ShardSize is the live bytes at which a shard splits. Zero lets it grow
	// with the store.
	ShardSize int64
	Tracer    *trace.Tracer
	// OnFailure is called when damage is first found, or a write fails in a way
	// that forbids more. It must not block.
	OnFailure func(error)
}

// A Store is a directory of shards, locked against other users. One goroutine
// at a time may call its methods, except for Written.
type Store struct {
	dir      string
	fs       vfs.FS
	opts     Options
	lock     io.Closer
	manifest manifest // as it is on the disk
	layout   *Layout  // the one that it names

	nextShard atomic.Uint64
	written   atomic.Int64
	failure   atomic.Pointer[error]
}

// Open locks dir, an absolute path, and opens the store there. Unless it is
// read-only, it makes a store of one empty shard if dir is missing or empty.
func Open(dir string, opts Options) (*Store, error) {
	s := &Store{dir: dir, fs: vfs.For(dir), opts: opts}
	if !opts.ReadOnly {
		if err := vfs.MkdirAll(s.fs, dir); err != nil {
			return nil, err
		}
	}
	// This comes before the lock as well as after, as a lock may leave a file.
	if err := s.recognize(); err != nil {
		return nil, err
	}
	var err error
	if s.lock, err = vfs.Lock(dir, opts.ReadOnly); err != nil {
		return nil, err
	}
	if err := s.load(); err != nil {
		return nil, errors.Join(err, s.lock.Close())
	}
	return s, nil
}

func (s *Store) path(name string) string { return filepath.Join(s.dir, name) }

func (s *Store) damagedManifest(reason string) error {
	return &damage.Error{Path: s.path(ManifestName), Reason: reason}
}

func (s *Store) readManifest() (manifest, error) {
	data, err := os.ReadFile(s.path(ManifestName))
	if err != nil {
		return manifest{}, err
	}
	m, err := decodeManifest(data)
	if errors.Is(err, ErrFormat) {
		return m, fmt.Errorf("%s: %w", s.dir, err)
	} else if err != nil {
		return m, s.damagedManifest(err.Error())
	}
	return m, nil
}

func (s *Store) load() (err error) {
	if s.manifest, err = s.readManifest(); errors.Is(err, os.ErrNotExist) {
		if err = s.recognize(); err == nil {
			err = s.claim()
		}
	}
	if err != nil {
		return err
	}
	s.nextShard.Store(s.manifest.NextShard)
	entries := s.manifest.Shards
	if len(entries) == 0 {
		return s.createFirstShard()
	}
	var shards []*shard
	for i, e := range entries {
		sh, err := s.openShard(e, s.manifest.bounds(i))
		if err != nil {
			releaseAll(shards)
			return err
		}
		shards = append(shards, sh)
	}
	s.layout = newLayout(shards)
	return nil
}

// commit makes shards the store's, and takes over the references to them.
func (s *Store) commit(shards []*shard, mark Mark) error {
	m := manifest{Store: s.manifest.Store, NextShard: s.nextShard.Load(), Mark: mark}
	kept := make(map[*file]bool, len(shards))
	for _, sh := range shards {
		m.Shards = append(m.Shards, sh.entry())
		kept[sh.file] = true
	}
	var err error
	if m.NextShard != s.manifest.NextShard {
		err = s.fs.SyncDir(s.dir) // the new files' names
	}
	if err == nil {
		err = s.writeManifest(m)
	}
	if err != nil {
		// Either manifest may be the one on the disk, so both keep their files.
		err = fmt.Errorf("%w: %w", ErrUncertain, err)
		s.fail(err)
		releaseAll(shards)
		return err
	}
	old := s.layout
	if s.layout = newLayout(shards); old != nil {
		for _, sh := range old.shards {
			sh.obsolete.Store(!kept[sh.file])
		}
		old.Release()
	}
	return nil
}

func (s *Store) writeManifest(m manifest) error {
	if err := vfs.WriteFile(s.fs, s.path(ManifestName), m.encode()); err != nil {
		return fmt.Errorf("write the manifest: %w", err)
	}
	s.manifest = m
	return nil
}

func (s *Store) fail(err error) {
	if s.failure.CompareAndSwap(nil, &err) && s.opts.OnFailure != nil {
		s.opts.OnFailure(err)
	}
}

// writable returns the error that forbids writing, if there is one.
func (s *Store) writable() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	if s.opts.ReadOnly {
		return fmt.Errorf("write to %s: %w", s.dir, os.ErrPermission)
	}
	return nil
}

// ID returns the store's identity.
func (s *Store) ID() StoreID { return s.manifest.Store }

// Mark returns the mark in the manifest. The caller must not change its map.
func (s *Store) Mark() Mark { return s.manifest.Mark }

// SetMark durably replaces the mark.
func (s *Store) SetMark(mark Mark) error {
	if err := s.writable(); err != nil {
		return err
	}
	return s.commit(s.layout.retain().shards, mark)
}

// Layout returns the current shards. The caller must Release them.
func (s *Store) Layout() *Layout { return s.layout.retain() }

// Written returns the bytes of pages written to shards since Open.
func (s *Store) Written() int64 { return s.written.Load() }

// CheckManifest checks that the manifest on the disk is the one last written.
func (s *Store) CheckManifest() error {
	m, err := s.readManifest()
	if errors.Is(err, os.ErrNotExist) {
		err = s.damagedManifest("it is missing")
	} else if err == nil && !slices.Equal(m.encode(), s.manifest.encode()) {
		err = s.damagedManifest("it has been replaced")
	}
	return err
}

// Close unlocks the directory. Release every Layout first.
func (s *Store) Close() error {
	s.layout.Release()
	return s.lock.Close()
}
