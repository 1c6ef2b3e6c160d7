package wal

import (
	"cmp"
	"errors"
	"os"
	"strings"

	"github.com/boltwork/boltwork/internal/vfs"
	"github.com/boltwork/boltwork/trace"
)

// Options adjust a [Log].
type Options struct {
	// NoSync makes Wait return once a record is written, not synced.
	NoSync bool
	// SegmentSize, if it is under 16 MiB and not zero, lowers the size to which
	// segments grow, as far as 4 KiB. A larger group still goes into one segment.
	SegmentSize int64
	Tracer      *trace.Tracer
	// Verify, if set, runs between replay and the first change to any file,
	// with the last record's number. Its error fails Open.
	Verify func(last uint64) error
}

// Open replays the log in dir from a position, then makes all that it replayed
// durable and starts a new segment. With a Closed position it starts a new log
// if there is none. The caller must have dir to itself.
func Open(dir string, from Position, opts Options, visit Visitor) (*Log, error) {
	r, err := replay(dir, from, visit)
	if err == nil && opts.Verify != nil {
		err = opts.Verify(r.last)
	}
	if err != nil {
		return nil, err
	}
	l := &Log{opts: opts, last: r.last, open: newGroup(r.last+1, nil)}
	l.files.fs, l.files.dir, l.files.id, l.files.live = vfs.For(dir), dir, from.ID, r.segments
	l.files.direct = !opts.NoSync
	l.files.fullSize = min(max(cmp.Or(opts.SegmentSize, maxSegmentSize), leastFullSize), maxSegmentSize)
	l.published.Store(r.last)
	l.synced.Store(r.last)

	number := from.Segment + uint64(len(r.segments))
	if l.segment, err = l.files.create(number, minSegmentSize); err != nil {
		return nil, err
	}
	l.files.live = append(l.files.live, span{number: number, first: r.last + 1})
	if r.tail != nil {
		err = l.files.republish(number-1, r)
	}
	if err == nil {
		err = l.files.removeAllBut(from.Segment, number)
	}
	if err != nil {
		return nil, errors.Join(err, l.segment.file.Close())
	}
	return l, nil
}

// republish replaces the last segment replayed with a sealed copy. After a
// crash or a failed sync the page cache can show frames that never reached the
// disk, and syncing that file again may claim success without writing them.
func (f *files) republish(number uint64, r *replayer) error {
	end := int64(len(r.tail))
	data := append(r.tail, make([]byte, frameHeaderSize)...) //nolint:gocritic // the tail is not used again
	finishFrame(data[end:], r.salt, r.last+1, end, end)
	copy(data, header{id: f.id, number: number, salt: r.salt, size: int64(len(data))}.encode())
	return vfs.WriteFile(f.fs, f.path(number), data)
}

// removeAllBut removes unfinished segments, and those outside first to last.
func (f *files) removeAllBut(first, last uint64) error {
	entries, err := os.ReadDir(f.dir)
	for _, e := range entries {
		name, temp := strings.CutSuffix(e.Name(), vfs.TempSuffix)
		if n, ok := ParseName(name); ok && (temp || n < first || n > last) {
			err = errors.Join(err, f.fs.Remove(f.path(n)+e.Name()[len(name):]))
		}
	}
	return err
}
