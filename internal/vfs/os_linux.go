package vfs

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Sync skips the timestamps, which would cost a journal commit each time.
func (f osFile) Sync() error {
	for {
		switch err := unix.Fdatasync(int(f.Fd())); {
		case err == nil:
			return nil
		case !errors.Is(err, unix.EINTR):
			return &os.PathError{Op: "sync", Path: f.Name(), Err: err}
		}
	}
}

// DropCache asks that f be read from the disk next time.
func DropCache(f *os.File) { _ = unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED) }

// ReadAhead starts reading n bytes of f into the page cache.
func ReadAhead(f *os.File, offset, n int64) {
	// One call reads no more than the device's read-ahead window.
	const window = 128 << 10
	for end := offset + n; offset < end; offset += window {
		_ = unix.Fadvise(int(f.Fd()), offset, window, unix.FADV_WILLNEED)
	}
}

// WriteBehind starts writing f's dirty pages, so that its final sync does not
// hold up the log's. It does not wait, and so consumes no error that the final
// sync must report.
func WriteBehind(f *os.File) { _ = unix.SyncFileRange(int(f.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE) }
