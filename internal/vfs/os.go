package vfs

import "os"

// OS is the real file system.
type OS struct{}

type osFile struct{ *os.File }

// Open implements [FS].
func (OS) Open(path string, flag int) (File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|flag, FileMode)
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

// Remove implements [FS].
func (OS) Remove(path string) error { return os.Remove(path) }

// Mkdir implements [FS].
func (OS) Mkdir(path string) error { return os.Mkdir(path, dirMode) }

// Bolt implements [FS].
func (OS) Bolt(_ string, _ bool, write func() error) error { return write() }
