package stripe

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/boltwork/boltwork/internal/damage"
	"github.com/boltwork/boltwork/internal/vfs"
	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/trace"
)

// ErrNotStore reports a directory that holds something other than a store, or
// nothing where a store is required.
var ErrNotStore = errors.New("not a Boltwork store")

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

// ignored lists what a directory may hold and still count as empty.
var ignored = []string{vfs.LockName, ManifestName + vfs.TempSuffix, "lost+found", ".DS_Store", ".gitkeep"}

// recognize returns an error unless the directory has a manifest or may be given one.
func (s *Store) recognize() error {
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNotStore, err)
	}
	ours := slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		// Segments of the log are numbered as shards are.
		_, ok := parseShardName(strings.Replace(e.Name(), ".log", shardSuffix, 1))
		return ok
	})
	if info, err := os.Stat(s.path(ManifestName)); err == nil && info.Mode().IsRegular() {
		if ours || beginsAsManifest(s.path(ManifestName)) {
			return nil
		}
	} else if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return slices.Contains(ignored, e.Name()) })
	switch {
	case ours:
		return s.damagedManifest("it is missing")
	case len(entries) > 0:
		return fmt.Errorf("%w: %s holds other files, such as %q", ErrNotStore, s.dir, entries[0].Name())
	case s.opts.ReadOnly:
		return fmt.Errorf("%w: %s is empty", ErrNotStore, s.dir)
	}
	return nil
}

// beginsAsManifest tells a manifest from another program's file of that name. One
// that cannot be read passes, so that the reason is reported.
func beginsAsManifest(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return true
	}
	defer f.Close()
	start, err := io.ReadAll(io.LimitReader(f, int64(len(sealPrefix))))
	return err != nil || string(start) == sealPrefix
}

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

// claim writes a manifest that names no shard. It comes before any other file,
// so that shard files with no manifest are never a store that was being made.
func (s *Store) claim() error {
	m := manifest{NextShard: 1, Mark: Mark{LogSegment: 1, LogClosed: true}}
	_, _ = rand.Read(m.Store[:]) // it never fails
	// Whoever made the directory may not have synced its name. A parent that
	// may not be read is not one that this user has just made it in.
	if err := s.fs.SyncDir(filepath.Dir(s.dir)); err != nil && !errors.Is(err, os.ErrPermission) {
		return err
	}
	return s.writeManifest(m)
}

func (s *Store) createFirstShard() error {
	if s.opts.ReadOnly {
		return fmt.Errorf("%w: %s was never fully created", ErrNotStore, s.dir)
	}
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if id, ok := parseShardName(e.Name()); ok && (id > 1 || s.hasCommits(id)) || strings.HasSuffix(e.Name(), ".log") {
			return s.damagedManifest(fmt.Sprintf("it is stale: it names no shard, yet %q exists", e.Name()))
		}
	}
	if err := s.Sweep(); err != nil {
		return err
	}
	b, err := s.newBuilder(nil, 0, 0)
	if err != nil {
		return err
	}
	first, err := b.finish(nil)
	if err != nil {
		return err
	}
	return s.commit([]*shard{first}, s.manifest.Mark)
}

// hasCommits reports whether the file of a store's only shard has been written to.
func (s *Store) hasCommits(id uint64) bool {
	probe := &Store{dir: s.dir, opts: Options{ReadOnly: true}, manifest: s.manifest}
	sh, err := probe.openShard(shardEntry{ID: id}, keys.All())
	if err != nil {
		return false
	}
	defer sh.release()
	return sh.label.Applied > 0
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
	return s.commit(s.layout.Retain().shards, mark)
}

// Layout returns the current shards. The caller must Release them.
func (s *Store) Layout() *Layout { return s.layout.Retain() }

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

// Sweep removes the shard files that the manifest does not name. Call it once
// after Open and before Apply, when all else has been found sound: beside a
// stale manifest, those files are the data.
func (s *Store) Sweep() error {
	// The manifest that was read may itself be only in the page cache.
	if err := s.fs.SyncDir(s.dir); err != nil {
		return err
	}
	named := make(map[uint64]bool)
	for _, e := range s.manifest.Shards {
		named[e.ID] = true
	}
	entries, err := os.ReadDir(s.dir)
	for _, e := range entries {
		if id, ok := parseShardName(e.Name()); ok && !named[id] {
			err = cmp.Or(err, s.fs.Remove(s.path(e.Name())))
		}
	}
	return err
}

// Close unlocks the directory. Release every Layout first.
func (s *Store) Close() error {
	s.layout.Release()
	return s.lock.Close()
}

// Remove deletes a closed store that has never held a record. A crash meanwhile
// leaves a directory in which Open makes a new one.
func Remove(dir string) error {
	s := &Store{dir: dir, fs: vfs.For(dir)}
	if err := s.claim(); err != nil {
		return err
	}
	if err := s.Sweep(); err != nil {
		return err
	}
	if err := s.fs.SyncDir(dir); err != nil {
		return err
	}
	_ = s.fs.Remove(s.path(vfs.LockName)) // only Windows has one
	return s.fs.Remove(s.path(ManifestName))
}
