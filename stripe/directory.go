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

	"github.com/boltwork/boltwork/internal/vfs"
	"github.com/boltwork/boltwork/keys"
)

// ErrNotStore reports a directory that holds something other than a store, or
// nothing where a store is required.
var ErrNotStore = errors.New("not a Boltwork store")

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
	b, err := s.newBuilder(nil, 0, 0, 0)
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
