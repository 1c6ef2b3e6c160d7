package wal

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/boltwork/boltwork/internal/vfs"
)

const (
	// Segments double in size from the least to the greatest, so a quiet store
	// has a small log.
	minSegmentSize = 1 << 20
	maxSegmentSize = 16 << 20
	// Options.SegmentSize can lower both, as far as this.
	leastFullSize = 4 << 10
	// At most this many trimmed segments are kept to be written over.
	maxSpares = 8

	// A sync into blocks that the file already has needs no journal commit,
	// and takes half the time. So small frames are preceded by zeros, a step at
	// a time. For large ones the zeros would cost more than they save.
	zeroStep   = 256 << 10
	largeFrame = 32 << 10
	blockSize  = 4 << 10
)

var zeros [zeroStep]byte

// A segment is the file that is being written. Only a group's leader uses it.
type segment struct {
	header
	file      vfs.File
	offset    int64 // where the next frame goes
	synced    int64 // how much is durable
	allocated int64 // how much has been written in any use of the file
}

func (s *segment) write(frame []byte, first uint64) error {
	finishFrame(frame, s.salt, first, s.offset, s.synced)
	if _, err := s.file.WriteAt(frame, s.offset); err != nil {
		return err
	}
	s.offset += int64(len(frame))
	if s.offset <= s.allocated {
		return nil
	}
	s.allocated = s.offset
	from := (s.offset + blockSize - 1) / blockSize * blockSize
	if n := min(zeroStep, s.size-from); n > 0 && len(frame) < largeFrame {
		s.allocated = from + n
		_, err := s.file.WriteAt(zeros[:n], from)
		return err
	}
	return nil
}

func (s *segment) sync() error {
	if s.synced == s.offset {
		return nil
	}
	if err := s.file.Sync(); err != nil {
		return err
	}
	s.synced = s.offset
	return nil
}

// A span is what the log remembers of a segment.
type span struct {
	number    uint64
	first     uint64 // no record before this one is in it or after it
	allocated int64  // set once it is sealed, if it is fit to be written over
}

// files is the list of a log's segments.
type files struct {
	fs       vfs.FS
	dir      string
	id       ID
	direct   bool  // every frame is synced, so the page cache is no help
	fullSize int64 // no segment is made larger, and only one of this size is recycled

	mu      sync.Mutex // guards the fields below; never held across I/O
	live    []span     // ascending; the last is being written
	spares  []span
	resting bool // spares are not wanted
}

func (f *files) path(number uint64) string { return filepath.Join(f.dir, segmentName(number)) }

// create makes a durable, empty segment.
func (f *files) create(number uint64, size int64) (*segment, error) {
	var salt [8]byte
	_, _ = rand.Read(salt[:]) // it never fails
	s := &segment{
		header: header{id: f.id, number: number, salt: le.Uint64(salt[:]), size: min(size, f.fullSize)},
		offset: headerSize,
		synced: headerSize,
	}
	path := f.path(number)
	scratch, flag := path+vfs.TempSuffix, os.O_CREATE|os.O_TRUNC
	f.mu.Lock()
	f.resting = size == minSegmentSize
	if n := len(f.spares); n > 0 && !f.resting {
		scratch, flag = f.path(f.spares[n-1].number), 0
		s.size, s.allocated = f.fullSize, f.spares[n-1].allocated
		f.spares = f.spares[:n-1]
	}
	f.mu.Unlock()

	err := vfs.Publish(f.fs, scratch, flag, path, func(file vfs.File) error {
		if _, err := file.WriteAt(s.encode(), 0); err != nil {
			return err
		}
		return file.Truncate(s.size)
	})
	if err != nil {
		return nil, err
	}
	if s.file, err = f.fs.Open(path, 0); err != nil {
		return nil, err
	}
	if f.direct {
		s.file = vfs.ForAppends(s.file)
	}
	return s, nil
}

// rotate seals old and returns the segment after it. The seal comes last, so
// that a sealed segment with no successor is always damage. The first sync, which
// only NoSync needs, lets the seal vouch for every frame before it.
func (f *files) rotate(old *segment, first uint64, size int64) (*segment, error) {
	if err := old.sync(); err != nil {
		return nil, err
	}
	next, err := f.create(old.number+1, size)
	if err != nil {
		return nil, err
	}
	if err = old.write(make([]byte, frameHeaderSize), first); err == nil {
		err = old.sync()
	}
	if err != nil {
		return nil, errors.Join(err, next.file.Close())
	}
	_ = old.file.Close() // it is synced
	f.mu.Lock()
	defer f.mu.Unlock()
	if old.size == f.fullSize {
		f.live[len(f.live)-1].allocated = min(old.allocated, f.fullSize)
	}
	f.live = append(f.live, span{number: next.number, first: first})
	return next, nil
}

// holding returns the segment where the records after seq begin.
func (f *files) holding(seq uint64) uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	i := len(f.live) - 1
	for i > 0 && f.live[i].first > seq+1 {
		i--
	}
	return f.live[i].number
}

// trim retires the segments before number.
func (f *files) trim(number uint64) error {
	f.mu.Lock()
	old := f.spares
	f.spares = nil
	for len(f.live) > 0 && f.live[0].number < number {
		old, f.live = append(old, f.live[0]), f.live[1:]
	}
	old = slices.DeleteFunc(old, func(s span) bool {
		keep := s.allocated > 0 && !f.resting && len(f.spares) < maxSpares
		if keep {
			f.spares = append(f.spares, s)
		}
		return keep
	})
	f.mu.Unlock()

	var err error
	for _, s := range old {
		if failure := f.fs.Remove(f.path(s.number)); !errors.Is(failure, os.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

func (f *files) size() (total int64) {
	f.mu.Lock()
	all := slices.Concat(f.live, f.spares)
	f.mu.Unlock()
	for _, s := range all {
		if info, err := os.Stat(f.path(s.number)); err == nil { // else it was just trimmed
			total += info.Size()
		}
	}
	return total
}
