//go:build !linux

package vfs

import "os"

// Here a file's Sync is that of os.File: F_FULLFSYNC on macOS and
// FlushFileBuffers on Windows. The hints below have no equivalent.

// DropCache asks that f be read from the disk next time.
func DropCache(*os.File) {}

// ReadAhead starts reading part of a file into the page cache.
func ReadAhead(*os.File, int64, int64) {}

// WriteBehind starts writing a file's dirty pages.
func WriteBehind(*os.File) {}

// ForAppends returns f, set up for small appends that are each synced. A write
// to it may zero what follows, to the end of a 4 KiB block.
func ForAppends(f File) File { return f }
