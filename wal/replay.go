package wal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/boltwork/boltwork/internal/damage"
)

// A Position says where a log's replay begins.
type Position struct {
	ID      ID
	Segment uint64 // the first segment needed
	Seq     uint64 // the last record not needed
	Closed  bool   // the log was empty, so Segment need not exist
}

// A Visitor receives a record, whose bytes it must not keep. An error that it
// returns is reported as damage to the record.
type Visitor func(seq uint64, record []byte) error

// Replay visits the records after from in order, and changes nothing. It
// returns the last one's sequence number.
func Replay(dir string, from Position, visit Visitor) (uint64, error) {
	r, err := replay(dir, from, visit)
	return r.last, err
}

// A replayer reads the segments in order.
type replayer struct {
	dir   string
	from  Position
	visit Visitor

	last     uint64 // the last record seen, or from.Seq
	reached  uint64 // the last record read, needed or not; 0 if there is none
	segments []span // those read, up to the last that has a frame
	tail     []byte // the good part of that last one, without its seal
	salt     uint64 // its salt
}

func replay(dir string, from Position, visit Visitor) (*replayer, error) {
	r := &replayer{dir: dir, from: from, visit: visit, last: from.Seq}
	numbers, err := listSegments(dir)
	if err != nil {
		return r, err
	}
	numbers = slices.DeleteFunc(numbers, func(n uint64) bool { return n < from.Segment })
	promised, open := !from.Closed, false // by the position or a seal; an unsealed segment was passed
	var openErr error
	for i, number := range numbers {
		if want := from.Segment + uint64(i); number != want {
			return r, r.damaged(want, 0, "log segment is missing")
		}
		data, h, err := r.load(number)
		if err != nil {
			return r, err
		}
		if open {
			// A crash may leave a segment that nothing was written to.
			for range laterFrames(data, h.salt, headerSize-1) {
				return r, openErr
			}
			continue
		}
		end, sealed, err := r.readFrames(data, h)
		if err != nil {
			return r, err
		}
		if promised, open = sealed, !sealed; open {
			openErr = r.damaged(number, end, "frame is damaged, and a later segment has records")
		}
	}
	if promised {
		return r, r.damaged(from.Segment+uint64(len(numbers)), 0, "log segment is missing")
	}
	return r, nil
}

func listSegments(dir string) ([]uint64, error) {
	entries, err := os.ReadDir(dir)
	var numbers []uint64
	for _, e := range entries {
		if n, ok := ParseName(e.Name()); ok {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

func (r *replayer) damaged(number uint64, offset int, reason string) error {
	return &damage.Error{Path: filepath.Join(r.dir, segmentName(number)), Offset: int64(offset), Reason: reason}
}

func (r *replayer) load(number uint64) ([]byte, header, error) {
	data, err := os.ReadFile(filepath.Join(r.dir, segmentName(number)))
	if err != nil {
		return nil, header{}, err
	}
	h, err := decodeHeader(data)
	switch {
	case err != nil:
	case h.id != r.from.ID:
		err = errors.New("log segment belongs to another store")
	case h.number != number:
		err = fmt.Errorf("file holds log segment %d", h.number)
	case int64(len(data)) < h.size:
		err = fmt.Errorf("log segment is cut to %d of %d bytes", len(data), h.size)
	}
	if err != nil {
		return nil, h, r.damaged(number, 0, err.Error())
	}
	return data, h, nil
}

// readFrames visits a segment's records, and returns where they end.
func (r *replayer) readFrames(data []byte, h header) (end int, sealed bool, err error) {
	first := r.last + 1
	for end = headerSize; ; {
		f, _ := decodeFrame(data, h.salt, end)
		if sealed = f.body != nil && len(f.body) == 0; f.body == nil {
			break
		}
		if err := r.readFrame(f); err != nil {
			return end, false, r.damaged(h.number, end, err.Error())
		}
		if sealed {
			break
		}
		end += frameHeaderSize + len(f.body)
	}
	if !sealed {
		// Unsynced blocks land in any order, so a later frame proves damage
		// only if it says that this one had been synced.
		for _, f := range laterFrames(data, h.salt, end) {
			if f.synced > int64(end) {
				return end, false, r.damaged(h.number, end, "synced frame fails its checksum")
			}
		}
	}
	if !sealed && end > headerSize && r.reached < r.from.Seq {
		return end, false, r.damaged(h.number, end, fmt.Sprintf("log ends at record %d, but %d had been synced", r.reached, r.from.Seq))
	}
	if sealed || end > headerSize {
		r.segments = append(r.segments, span{number: h.number, first: first})
		r.tail, r.salt = data[:end], h.salt
	}
	return end, sealed, nil
}

func (r *replayer) readFrame(f frame) error {
	if f.first > r.last+1 || f.first <= r.last && r.last > r.from.Seq {
		return fmt.Errorf("frame begins with record %d where %d is due", f.first, r.last+1)
	}
	for seq, body := f.first, f.body; len(body) > 0; seq++ {
		record, rest, ok := nextRecord(body)
		if !ok {
			return errors.New("frame holds a malformed record")
		}
		if body = rest; seq > r.from.Seq {
			if err := r.visit(seq, record); err != nil {
				return fmt.Errorf("record %d: %w", seq, err)
			}
			r.last = seq
		}
		r.reached = seq
	}
	return nil
}
