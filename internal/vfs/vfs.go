// Package vfs is the store's way to the file system: each platform's right
// way to sync, rename and lock, behind an interface that tests can replace.
package vfs

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
)

// Files and directories are private to their owner.
const (
	FileMode = 0o600
	dirMode  = 0o700
)

// TempSuffix marks a file that counts for nothing until it is renamed.
const TempSuffix = ".tmp"

// LockName is the file that [Lock] keeps in the directory on Windows.
const LockName = "LOCK"

// ErrLocked reports a directory that another store has open.
var ErrLocked = errors.New("directory is open elsewhere")

// An FS performs every change that a store makes to its directory.
type FS interface {
	// Open opens a file for writing. flag may add os.O_CREATE and os.O_TRUNC.
	Open(path string, flag int) (File, error)
	// Rename replaces to with from, atomically.
	Rename(from, to string) error
	Remove(path string) error
	Mkdir(path string) error
	// SyncDir makes the directory's entries durable.
	SyncDir(path string) error
	// Bolt runs write, in which bbolt creates or changes the file at path by
	// itself. If durable is set, bbolt also syncs it.
	Bolt(path string, durable bool, write func() error) error
}

// A File is a file open for writing.
type File interface {
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	// Sync makes the file's contents and size durable.
	Sync() error
}

// substitutes maps a directory to the FS that stands in for [OS] there.
var substitutes sync.Map

// For returns the file system of the store in dir, an absolute path.
func For(dir string) FS {
	if fs, ok := substitutes.Load(dir); ok {
		return fs.(FS)
	}
	return OS{}
}

// Substitute makes stores opened in dir use fs, until undo is called.
func Substitute(dir string, fs FS) (undo func()) {
	if abs, err := filepath.Abs(dir); err == nil {
		dir = abs
	}
	substitutes.Store(dir, fs)
	return func() { substitutes.Delete(dir) }
}

// MkdirAll creates dir and its missing parents, durably. It takes one that is
// empty for the work of a process that died before it could sync it.
func MkdirAll(fs FS, dir string) error {
	info, err := os.Stat(dir)
	parent := filepath.Dir(dir)
	switch {
	case parent == dir:
		return err
	case errors.Is(err, os.ErrNotExist):
		if err := MkdirAll(fs, parent); err != nil {
			return err
		}
		if err := fs.Mkdir(dir); err != nil && !errors.Is(err, os.ErrExist) {
			return err
		}
	case err != nil || !info.IsDir() || !isEmpty(dir):
		return err
	}
	// A parent that may be entered and not read cannot be synced.
	if err := fs.SyncDir(parent); !errors.Is(err, os.ErrPermission) {
		return err
	}
	return nil
}

func isEmpty(dir string) bool {
	f, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer f.Close()
	_, err = f.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

// Publish makes path hold what fill writes: durably, and whole or not at all.
// fill works on the file scratch, opened with flag, which is then renamed.
func Publish(fs FS, scratch string, flag int, path string, fill func(File) error) error {
	f, err := fs.Open(scratch, flag)
	if err != nil {
		return err
	}
	if err = fill(f); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		_ = fs.Remove(scratch) // the next Open tries again
		return err
	}
	if err := fs.Rename(scratch, path); err != nil {
		return err
	}
	return fs.SyncDir(filepath.Dir(path))
}

// WriteFile publishes data at path through a fresh file.
func WriteFile(fs FS, path string, data []byte) error {
	return Publish(fs, path+TempSuffix, os.O_CREATE|os.O_TRUNC, path, func(f File) error {
		_, err := f.WriteAt(data, 0)
		return err
	})
}

// SyncFile makes an existing file durable.
func SyncFile(fs FS, path string) error {
	f, err := fs.Open(path, 0)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
