// Package fault puts a slow, failing or crashing disk under a store.
package fault

import (
	"time"

	"github.com/boltwork/boltwork/internal/vfs"
)

// A Config describes a disk.
type Config struct {
	// SyncDelay is added to each sync of the log and the manifest.
	SyncDelay time.Duration
}

// Set puts the disk under stores opened in dir, until undo is called.
func Set(dir string, c Config) (undo func()) {
	return vfs.Substitute(dir, slowFS{delay: c.SyncDelay})
}

type slowFS struct {
	vfs.OS
	delay time.Duration
}

func (s slowFS) Open(path string, flag int) (vfs.File, error) {
	f, err := s.OS.Open(path, flag)
	if err != nil {
		return nil, err
	}
	return slowFile{File: f, delay: s.delay}, nil
}

type slowFile struct {
	vfs.File
	delay time.Duration
}

func (f slowFile) Sync() error {
	time.Sleep(f.delay)
	return f.File.Sync()
}
