package fault

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/boltwork/boltwork/internal/vfs"
)

// A Crash says what becomes of the changes that have not been synced.
type Crash string

// Every Crash but Kill is a power cut.
const (
	// Kill ends only the process: all of them show, and stay unsynced.
	Kill Crash = "kill"
	// LoseAll drops them all.
	LoseAll Crash = "lose all"
	// LoseOne drops one at random.
	LoseOne Crash = "lose one"
	// KeepNames keeps the directory entries and drops the writes.
	KeepNames Crash = "keep names"
	// KeepNewest lets the last overtake the rest, which it drops.
	KeepNewest Crash = "keep newest"
	// Tear keeps a random choice of entries, writes and parts of writes.
	Tear Crash = "tear"
)

// PowerCuts lists the kinds of power cut.
var PowerCuts = []Crash{LoseAll, Tear, KeepNames, LoseOne, KeepNewest}

// Crash fills root, an empty directory, with what d would hold had it crashed
// after so many steps, and returns a Disk over that. d is not affected.
func (d *Disk) Crash(steps int, c Crash, random *rand.Rand, root string) (*Disk, error) {
	d.mu.Lock()
	past := slices.Clip(d.journal[:steps])
	d.mu.Unlock()
	left := past.survivors(c, random)
	names := left.names()

	next := NewDisk(root)
	for _, name := range slices.Sorted(maps.Keys(names)) { // a directory before its files
		if err := next.add(name, names[name] == directory, left.contents(names[name])); err != nil {
			return nil, err
		}
	}
	if c == Kill {
		next.journal, next.nodes = past, names
		for _, e := range past {
			if e.kind == syncFailed || e.kind == evicted {
				next.unsound[e.node] = e.kind == syncFailed
			}
		}
	}
	return next, nil
}

// add gives a new Disk a durable file or directory.
func (d *Disk) add(name string, isDir bool, data []byte) error {
	path := filepath.Join(d.root, name)
	defer d.logLocked(event{kind: dirSynced, name: filepath.Dir(name)})
	if isDir {
		return d.Mkdir(path)
	}
	n := d.nodeLocked(name)
	d.logLocked(event{kind: wrote, node: n, data: data})
	d.logLocked(event{kind: synced, node: n})
	return os.WriteFile(path, data, vfs.FileMode)
}

// Audit reports a change to the real directory that did not go through d, and
// that its crashes would therefore leave out. Nothing may be writing.
func (d *Disk) Audit() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	shown := d.journal.survivors(Kill, nil)
	names := shown.names()
	err := filepath.WalkDir(d.root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == d.root || entry.Name() == vfs.LockName {
			return err
		}
		n, ok := names[d.name(path)]
		if !ok {
			return fmt.Errorf("%s was created behind the journal's back", path)
		}
		if delete(names, d.name(path)); n == directory {
			return nil
		}
		data, err := os.ReadFile(path)
		if err == nil && !bytes.Equal(data, shown.contents(n)) {
			err = fmt.Errorf("%s was changed behind the journal's back", path)
		}
		return err
	})
	if err == nil && len(names) > 0 {
		err = fmt.Errorf("%v: removed behind the journal's back", slices.Sorted(maps.Keys(names)))
	}
	return err
}
