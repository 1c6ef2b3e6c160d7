package fault

import (
	"time"

	"github.com/boltwork/boltwork/internal/vfs"
)

// Slow adds delay to each sync that a store opened in dir makes itself, which
// leaves out bbolt's, until undo is called.
func Slow(dir string, delay time.Duration) (undo func()) {
	return vfs.Substitute(dir, slowFS{delay: delay})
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
