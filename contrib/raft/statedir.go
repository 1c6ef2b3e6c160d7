package kvraft

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/boltwork/boltwork/internal/vfs"
	"github.com/boltwork/boltwork/kv"
)

const (
	currentName      = "CURRENT"
	generationPrefix = "store-"
)

// A stateDir holds a state machine's store, and replaces it atomically:
//
//	CURRENT    the name of the store that counts, such as "store-2"
//	store-1/   replaced; removed when its last reader ends, or at the next open
//	store-2/
//	store-3/   being restored; counts for nothing until CURRENT names it
type stateDir struct {
	path string
	opts kv.Options
	lock io.Closer

	mu      sync.Mutex // guards the fields below, and each generation's users
	current *generation
	open    map[*generation]bool // nil once closed
}

// A generation is one of those stores.
type generation struct {
	number uint64
	path   string
	db     *kv.DB
	users  int
}

func generationName(number uint64) string { return generationPrefix + strconv.FormatUint(number, 10) }

func parseGeneration(name string) (uint64, bool) {
	number, err := strconv.ParseUint(strings.TrimPrefix(name, generationPrefix), 10, 64)
	return number, err == nil && name == generationName(number)
}

func (g *generation) remove() error { return errors.Join(g.db.Close(), os.RemoveAll(g.path)) }

func openStateDir(path string, opts *kv.Options) (d *stateDir, err error) {
	if path == "" {
		return nil, fmt.Errorf("%w: the directory's name is empty", kv.ErrInvalid)
	}
	d = &stateDir{open: make(map[*generation]bool)}
	if opts != nil {
		d.opts = *opts
	}
	if d.path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	if err := vfs.MkdirAll(vfs.For(d.path), d.path); err != nil {
		return nil, err
	}
	if d.lock, err = vfs.Lock(d.path, false); err != nil {
		return nil, err
	}
	if err := d.recover(); err != nil {
		return nil, errors.Join(err, d.close())
	}
	return d, nil
}

// recover opens the store that counts, and only then removes the others.
func (d *stateDir) recover() error {
	entries, err := os.ReadDir(d.path)
	if err != nil {
		return err
	}
	number, err := d.readCurrent(entries)
	if err != nil {
		return err
	}
	g, err := d.openGeneration(number)
	if err != nil {
		return err
	}
	// CURRENT is written even if it is there, since a failed switch may have left
	// it visible but not durable.
	if err := d.switchTo(g); err != nil {
		return err
	}
	for _, e := range entries {
		if n, ok := parseGeneration(e.Name()); ok && n != number {
			err = errors.Join(err, os.RemoveAll(filepath.Join(d.path, e.Name())))
		}
	}
	return err
}

// readCurrent returns the number of the store that counts: 1 in a new directory.
func (d *stateDir) readCurrent(entries []fs.DirEntry) (uint64, error) {
	path := filepath.Join(d.path, currentName)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		for _, e := range entries {
			switch e.Name() {
			case generationName(1), currentName + vfs.TempSuffix, vfs.LockName, "lost+found":
			default:
				return 0, fmt.Errorf("%w: %s holds %q but no %s", kv.ErrNotStore, d.path, e.Name(), currentName)
			}
		}
		return 1, nil
	} else if err != nil {
		return 0, err
	}
	name := strings.TrimSpace(string(text))
	number, ok := parseGeneration(name)
	if !ok {
		return 0, &kv.CorruptError{Path: path, Reason: "it does not name a store"}
	}
	// kv.Open would make an empty store in place of a lost one.
	if files, err := os.ReadDir(filepath.Join(d.path, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	} else if len(files) == 0 {
		return 0, &kv.CorruptError{Path: path, Reason: "it names " + name + ", which is missing or empty"}
	}
	return number, nil
}

func (d *stateDir) openGeneration(number uint64) (g *generation, err error) {
	g = &generation{number: number, path: filepath.Join(d.path, generationName(number))}
	g.db, err = kv.Open(g.path, &d.opts)
	return g, err
}

// build makes the next generation from a backup. It does not count yet.
func (d *stateDir) build(backup io.Reader) (*generation, error) {
	d.mu.Lock()
	number, closed := d.current.number+1, d.open == nil
	d.mu.Unlock()
	if closed {
		return nil, kv.ErrClosed
	}
	path := filepath.Join(d.path, generationName(number))
	if err := os.RemoveAll(path); err != nil {
		return nil, err
	}
	if err := kv.Restore(context.Background(), path, backup); err != nil {
		return nil, err
	}
	return d.openGeneration(number)
}

// switchTo makes g the store that counts. After an error g is closed, and CURRENT
// may name either store.
func (d *stateDir) switchTo(g *generation) error {
	err := vfs.WriteFile(vfs.For(d.path), filepath.Join(d.path, currentName), []byte(generationName(g.number)+"\n"))
	d.mu.Lock()
	if err == nil && d.open == nil {
		err = kv.ErrClosed
	}
	old := d.current
	if err == nil {
		d.current, d.open[g], g.users = g, true, 1 // being current is one use
	}
	d.mu.Unlock()
	if err != nil {
		return errors.Join(err, g.db.Close())
	}
	if old != nil {
		d.release(old)
	}
	return nil
}

// acquire returns the current generation, which stays until it is released.
func (d *stateDir) acquire() *generation {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.current.users++
	return d.current
}

func (d *stateDir) release(g *generation) {
	d.mu.Lock()
	g.users--
	unused := g.users == 0 && d.open[g]
	if unused {
		delete(d.open, g)
	}
	d.mu.Unlock()
	if unused {
		_ = g.remove() // it only takes space, and the next open tries again
	}
}

// close does not wait for readers, whose later calls fail.
func (d *stateDir) close() (err error) {
	d.mu.Lock()
	open := d.open
	d.open = nil
	d.mu.Unlock()
	if open == nil {
		return nil
	}
	for g := range open {
		err = errors.Join(err, g.db.Close())
	}
	return errors.Join(err, d.lock.Close())
}
