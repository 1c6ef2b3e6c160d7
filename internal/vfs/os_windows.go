package vfs

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/windows"
)

// Rename implements [FS]. It returns once the move is on the disk.
func (OS) Rename(from, to string) error {
	src, err1 := windows.UTF16PtrFromString(from)
	dst, err2 := windows.UTF16PtrFromString(to)
	err := errors.Join(err1, err2)
	if err == nil {
		err = windows.MoveFileEx(src, dst, windows.MOVEFILE_REPLACE_EXISTING|windows.MOVEFILE_WRITE_THROUGH)
	}
	if err != nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	return nil
}

// SyncDir implements [FS]. Windows has no call for it: NTFS journals directory
// changes in order, and flushing a file or a write-through rename commits them.
func (OS) SyncDir(string) error { return nil }

// Lock claims dir until the result is closed, or fails at once with
// [ErrLocked]. Windows cannot lock a directory, so the sharing mode of a file
// in it stands in.
func Lock(path string, shared bool) (io.Closer, error) {
	name, err := windows.UTF16PtrFromString(path + `\` + LockName)
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	var access, share, create uint32 = windows.GENERIC_READ | windows.GENERIC_WRITE, 0, windows.OPEN_ALWAYS
	if shared {
		access, share, create = windows.GENERIC_READ, windows.FILE_SHARE_READ, windows.OPEN_EXISTING
	}
	h, err := windows.CreateFile(name, access, share, nil, create, windows.FILE_ATTRIBUTE_NORMAL, 0)
	switch {
	case err == nil:
		return os.NewFile(uintptr(h), path), nil
	case shared && errors.Is(err, windows.ERROR_FILE_NOT_FOUND):
		return io.NopCloser(nil), nil // a copy from another platform, with no writer
	case errors.Is(err, windows.ERROR_SHARING_VIOLATION):
		err = ErrLocked
	}
	return nil, fmt.Errorf("lock %s: %w", path, err)
}
