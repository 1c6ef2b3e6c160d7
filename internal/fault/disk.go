package fault

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"github.com/boltwork/boltwork/internal/vfs"
)

// A Disk is a [vfs.FS] over a real directory, which plays the page cache. It
// keeps a journal of every change and sync, from which [Disk.Crash] works out
// what could be left of the directory had the power gone at any step.
//
// It promises no more than POSIX does. Syncing a file does not make its name
// durable. A failed sync leaves its writes visible, and no later sync saves them.
type Disk struct {
	root string

	mu      sync.Mutex // guards the fields below; held across a change and its journal entry
	journal journal
	nodes   map[string]node // by name, as the page cache has them
	unsound map[node]bool   // a sync has failed
	hook    Hook
}

// NewDisk returns a Disk over root, an empty directory with an absolute path.
func NewDisk(root string) *Disk {
	return &Disk{root: root, nodes: make(map[string]node), unsound: make(map[node]bool)}
}

// Root returns the directory that d covers.
func (d *Disk) Root() string { return d.root }

// Steps returns how many changes and syncs there have been.
func (d *Disk) Steps() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.journal)
}

// SetHook has h decide the fate of each later call. It may be nil.
func (d *Disk) SetHook(h Hook) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hook = h
}

func (d *Disk) name(path string) string {
	name, _ := filepath.Rel(d.root, path) // both are absolute
	return name
}

// do runs change, unless the hook refuses the call.
func (d *Disk) do(op Op, path string, change func(name string) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.askLocked(op, path); err != nil {
		return err
	}
	return change(d.name(path))
}

func (d *Disk) askLocked(op Op, path string) error {
	if d.hook == nil {
		return nil
	}
	if err := d.hook(newCall(op, d.name(path), len(d.journal))); err != nil {
		return &os.PathError{Op: string(op), Path: path, Err: err}
	}
	return nil
}

func (d *Disk) logLocked(e event) { d.journal = append(d.journal, e) }

// nodeLocked returns the file with this name, which may have just been created.
func (d *Disk) nodeLocked(name string) node {
	n, ok := d.nodes[name]
	if !ok {
		n = node(len(d.journal) + 1)
		d.nodes[name] = n
		d.logLocked(event{kind: linked, node: n, name: name})
	}
	return n
}

// Open implements [vfs.FS].
func (d *Disk) Open(path string, flag int) (vfs.File, error) {
	f := &file{disk: d, path: path}
	err := d.do(Open, path, func(name string) (err error) {
		if f.File, err = (vfs.OS{}).Open(path, flag); err != nil {
			return err
		}
		_, existed := d.nodes[name]
		if f.node = d.nodeLocked(name); existed && flag&os.O_TRUNC != 0 {
			d.logLocked(event{kind: resized, node: f.node})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Rename implements [vfs.FS], within one directory.
func (d *Disk) Rename(from, to string) error {
	return d.do(Rename, from, func(name string) error {
		if err := os.Rename(from, to); err != nil {
			return err
		}
		e := event{kind: linked, node: d.nodes[name], name: d.name(to), from: name}
		delete(d.nodes, name)
		d.nodes[e.name] = e.node
		d.logLocked(e)
		return nil
	})
}

// Remove implements [vfs.FS].
func (d *Disk) Remove(path string) error {
	return d.do(Remove, path, func(name string) error {
		if err := os.Remove(path); err != nil {
			return err
		}
		delete(d.nodes, name)
		d.logLocked(event{kind: unlinked, name: name})
		return nil
	})
}

// Mkdir implements [vfs.FS].
func (d *Disk) Mkdir(path string) error {
	return d.do(Mkdir, path, func(name string) error {
		if err := (vfs.OS{}).Mkdir(path); err != nil {
			return err
		}
		d.nodes[name] = directory
		d.logLocked(event{kind: linked, node: directory, name: name})
		return nil
	})
}

// SyncDir implements [vfs.FS].
func (d *Disk) SyncDir(path string) error {
	err := d.do(SyncDir, path, func(name string) error {
		d.logLocked(event{kind: dirSynced, name: name})
		return nil
	})
	if errors.Is(err, ErrPretend) {
		return nil
	}
	return err
}

func (d *Disk) syncLocked(op Op, n node, path string) error {
	switch err := d.askLocked(op, path); {
	case errors.Is(err, ErrPretend):
		return nil
	case err != nil:
		d.unsound[n] = true
		d.logLocked(event{kind: syncFailed, node: n})
		return err
	}
	d.logLocked(event{kind: synced, node: n})
	return nil
}

// evictLocked takes what a file's failed syncs have lost out of the real file.
func (d *Disk) evictLocked(n node, path string) error {
	delete(d.unsound, n)
	d.logLocked(event{kind: evicted, node: n})
	data := d.journal.survivors(Kill, nil).contents(n)
	f, err := vfs.OS{}.Open(path, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(data, 0)
	return errors.Join(err, f.Truncate(int64(len(data))), f.Close())
}

type file struct {
	vfs.File
	disk *Disk
	node node
	path string
}

// WriteAt writes half of p if it is to fail.
func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	d := f.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	failure := d.askLocked(Write, f.path)
	if failure != nil {
		p = p[:len(p)/2]
	}
	n, err := f.File.WriteAt(p, offset)
	d.logLocked(event{kind: wrote, node: f.node, offset: int(offset), data: slices.Clone(p[:n])})
	return n, errors.Join(failure, err)
}

func (f *file) Truncate(size int64) error {
	return f.disk.do(Truncate, f.path, func(string) error {
		if err := f.File.Truncate(size); err != nil {
			return err
		}
		f.disk.logLocked(event{kind: resized, node: f.node, offset: int(size)})
		return nil
	})
}

// Sync, where an earlier one failed, also evicts what that one lost from the
// page cache. That stands in for [vfs.DropCache], which a Disk cannot see.
func (f *file) Sync() error {
	runtime.Gosched() // a real sync lets others run
	d := f.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.syncLocked(Sync, f.node, f.path); err != nil || !d.unsound[f.node] {
		return err
	}
	return d.evictLocked(f.node, f.path)
}
