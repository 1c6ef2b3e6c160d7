package boltfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/boltwork/boltwork/kv"
)

// Why a file cannot be imported.
var (
	// ErrNotBolt says that it is some other kind of file.
	ErrNotBolt = errors.New("not a bbolt file")
	// ErrDamaged says that it is a bbolt file, but cut short or malformed.
	ErrDamaged = errors.New("damaged bbolt file")
)

// bbolt trusts its pages, and on bad ones can fault, loop or overflow the stack.
// So a source is read here, with every length checked. Package stripe's reader will
// not do: it knows one page size and no nested buckets. This is version 2 of the
// format; numbers are in the machine's byte order.
//
//	page      id (8) | flags (2) | count (2) | further pages (4) | elements | their keys and values
//	branch    position (4) | key length (4) | child (8)
//	leaf      flags (4) | position (4) | key length (4) | value length (4)
//	bucket    root (8) | sequence (8) | if root is 0, a leaf page
//	meta      magic (4) | version (4) | page size (4) | flags (4) | bucket (16)
//	          | freelist (8) | pages (8) | txid (8) | FNV-1a (8)
const (
	pageHeaderSize   = 16
	elementSize      = 16
	bucketHeaderSize = 16
	metaSize         = 64

	magic        = 0xED0CDAED
	swappedMagic = 0xEDDA0CED
	version      = 2

	minPageSize, maxPageSize = 512, 16 << 20
)

var native = binary.NativeEndian

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}

// A source is a bbolt file as of its last commit.
type source struct {
	file io.ReaderAt
	meta
}

type meta struct {
	pageSize          int64
	root, pages, txid uint64
}

// withSource calls fn while no bbolt writer can have the file open.
func withSource(path string, fn func(*source) error) error {
	// Opening a pipe could wait for ever.
	switch info, err := os.Stat(path); {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%w: it is not a regular file", ErrNotBolt)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()

	// Opened so, bbolt takes its lock and looks at the meta pages alone.
	lock, lockErr := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: 1})
	if lockErr == nil {
		defer lock.Close()
	} else if errors.Is(lockErr, bolterrors.ErrTimeout) {
		return lockedError{}
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	src, err := newSource(file, info.Size())
	if err != nil {
		return err // it says more than bbolt's
	}
	if lockErr != nil {
		return lockErr
	}
	return fn(src)
}

type lockedError struct{}

func (lockedError) Error() string { return "another program has the file open for writing" }
func (lockedError) Unwrap() error { return kv.ErrLocked }

// newSource wants both meta pages whole. With one, bbolt carries on, and may so
// lose the last commit without a word.
func newSource(file io.ReaderAt, size int64) (*source, error) {
	const advice = "; the last commit may be lost, and `bbolt compact` copies what is left"
	first, err := readMeta(file, 0)
	if errors.Is(err, ErrNotBolt) || errors.Is(err, ErrDamaged) {
		for at := int64(minPageSize); at <= maxPageSize; at *= 2 {
			if m, err := readMeta(file, at); err == nil && m.pageSize == at {
				return nil, damaged("meta page 0 is bad" + advice)
			}
		}
	}
	if err != nil {
		return nil, err
	}
	last, err := readMeta(file, first.pageSize)
	switch {
	case err != nil && size < 2*first.pageSize:
		last = first
	case errors.Is(err, ErrNotBolt), errors.Is(err, ErrDamaged), err == nil && last.pageSize != first.pageSize:
		return nil, damaged("meta page 1 is bad" + advice)
	case err != nil:
		return nil, err
	case first.txid > last.txid:
		last = first
	}
	if last.pages > uint64(size/last.pageSize) {
		return nil, damaged("it is cut short: %d bytes, for %d pages of %d", size, last.pages, last.pageSize)
	}
	return &source{file, last}, nil
}

func readMeta(file io.ReaderAt, offset int64) (meta, error) {
	var page [pageHeaderSize + metaSize]byte
	if _, err := file.ReadAt(page[:], offset); errors.Is(err, io.EOF) {
		return meta{}, fmt.Errorf("%w: it is too short", ErrNotBolt)
	} else if err != nil {
		return meta{}, err
	}
	data := page[pageHeaderSize:]
	sum := fnv.New64a()
	_, _ = sum.Write(data[:metaSize-8])
	m := meta{int64(native.Uint32(data[8:])), native.Uint64(data[16:]), native.Uint64(data[40:]), native.Uint64(data[48:])}
	switch {
	case native.Uint32(data) == swappedMagic:
		return m, fmt.Errorf("%w for this machine: its byte order differs", ErrNotBolt)
	case native.Uint32(data) != magic:
		return m, ErrNotBolt
	case native.Uint32(data[4:]) != version:
		return m, fmt.Errorf("%w of format %d: it says %d", ErrNotBolt, version, native.Uint32(data[4:]))
	case native.Uint64(data[56:]) != sum.Sum64(), m.pageSize < minPageSize, m.pageSize > maxPageSize:
		return m, damaged("its meta pages are bad")
	}
	return m, nil
}
