package wal

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// A Gap is a run of records that cannot be read.
type Gap struct {
	First  uint64
	Last   uint64 // 0 if the gap is the log's end, which may have held any number or none
	Reason string
}

// IDs returns the log that each segment in dir belongs to, where its header says.
func IDs(dir string) ([]ID, error) {
	segments, err := survey(dir)
	var ids []ID
	for _, s := range segments {
		if s.err == nil {
			ids = append(ids, s.id)
		}
	}
	return ids, err
}

// Salvage visits in order every record of the log from.ID that can still be read,
// those up to from.Seq too, and changes nothing. It returns the gaps after
// from.Seq. As in [Replay], a torn tail is not one.
func Salvage(ctx context.Context, dir string, from Position, visit Visitor) ([]Gap, error) {
	segments, err := survey(dir)
	s := &salvager{from: from, visit: visit}
	if !from.Closed {
		s.expect(from.Segment)
	}
	for _, seg := range segments {
		if err = cmp.Or(err, ctx.Err()); err == nil {
			err = s.read(seg)
		}
	}
	if s.trouble != "" {
		s.gaps = append(s.gaps, Gap{First: max(s.last, from.Seq) + 1, Reason: s.trouble})
	}
	return s.gaps, err
}

// A remnant is a file that is named as a segment.
type remnant struct {
	header
	path string
	err  error // what is wrong with the header; the number is then the name's
}

// survey lists the segments in the order that their headers give.
func survey(dir string) ([]remnant, error) {
	numbers, err := listSegments(dir)
	if err != nil {
		return nil, err
	}
	var all []remnant
	for _, number := range numbers {
		r := remnant{path: filepath.Join(dir, segmentName(number))}
		f, err := os.Open(r.path)
		if err != nil {
			return nil, err
		}
		data, _ := io.ReadAll(io.LimitReader(f, headerSize)) // a header that cannot be read fails to decode
		_ = f.Close()
		if r.header, r.err = decodeHeader(data); r.err != nil {
			r.number = number
		}
		all = append(all, r)
	}
	slices.SortStableFunc(all, func(a, b remnant) int { return cmp.Compare(a.number, b.number) })
	return all, nil
}

type salvager struct {
	from  Position
	visit Visitor
	gaps  []Gap

	last     uint64 // the last record passed
	trouble  string // why records may be missing since then
	expected uint64 // the segment whose absence is the trouble, or 0
}

func (s *salvager) expect(number uint64) {
	if number >= s.from.Segment {
		s.expected, s.trouble = number, segmentName(number)+" is missing"
	}
}

func (s *salvager) suspect(r remnant, reason string) {
	if r.number >= s.from.Segment {
		s.expected, s.trouble = 0, filepath.Base(r.path)+": "+reason
	}
}

func (s *salvager) read(r remnant) error {
	if r.err == nil && r.id != s.from.ID {
		r.number, _ = ParseName(filepath.Base(r.path))
		s.suspect(r, "it belongs to another store")
		return nil
	}
	data, err := readPastErrors(r.path)
	if err != nil {
		return err
	}
	if r.err != nil {
		s.suspect(r, r.err.Error())
		r.salt = firstSalt(data)
	} else if r.number == s.expected {
		s.expected, s.trouble = 0, ""
	}

	var durable int64
	for _, f := range laterFrames(data, r.salt, headerSize-1) {
		durable = max(durable, f.synced)
	}
	end := headerSize
	for at, f := range laterFrames(data, r.salt, headerSize-1) {
		if at < end || f.body == nil && int64(at) < durable {
			continue
		}
		if at > end && int64(end) < durable {
			s.suspect(r, fmt.Sprintf("it is damaged at offset %d", end))
		}
		torn := at > end && int64(end) >= durable
		if !torn {
			s.passTo(f.first)
		}
		if torn || f.body == nil {
			break
		}
		if end = at + frameHeaderSize + len(f.body); len(f.body) == 0 {
			s.expect(r.number + 1)
			return nil
		}
		s.readFrame(r, f)
	}
	if r.err != nil {
		s.suspect(r, r.err.Error()) // so nothing says how long it was
	} else if int64(len(data)) < r.size {
		s.suspect(r, fmt.Sprintf("it is cut to %d of %d bytes", len(data), r.size))
	}
	return nil
}

// passTo notes that the record seq comes next, which settles what is missing.
func (s *salvager) passTo(seq uint64) {
	if first := max(s.last, s.from.Seq) + 1; seq > first {
		s.gaps = append(s.gaps, Gap{first, seq - 1, cmp.Or(s.trouble, "no log segment holds them")})
	}
	if seq > s.last {
		s.last = seq - 1
	}
	if seq > s.from.Seq {
		s.expected, s.trouble = 0, ""
	}
}

func (s *salvager) readFrame(r remnant, f frame) {
	for seq, body := f.first, f.body; len(body) > 0; seq++ {
		record, rest, ok := nextRecord(body)
		if !ok {
			s.suspect(r, "a frame holds a malformed record")
			return
		}
		if body = rest; seq <= s.last {
			continue
		}
		s.passTo(seq)
		if err := s.visit(seq, record); err != nil && seq > s.from.Seq {
			s.gaps = append(s.gaps, Gap{seq, seq, filepath.Base(r.path) + ": " + err.Error()})
		}
		s.last = seq
	}
}

// firstSalt returns the salt of the first good frame, for want of a header.
func firstSalt(data []byte) uint64 {
	for at := headerSize; at+frameHeaderSize <= len(data); at++ {
		if salt := le.Uint64(data[at:]); salt != 0 {
			if _, ok := decodeFrame(data, salt, at); ok {
				return salt
			}
		}
	}
	return 1 // any will do that zeros do not match
}

// readPastErrors returns a file's bytes, with zeros for the sectors that fail.
func readPastErrors(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	const sector = 4 << 10
	data := make([]byte, info.Size())
	for at := 0; at < len(data); {
		n, _ := f.ReadAt(data[at:], int64(at))
		at += n - n%sector + sector
	}
	return data, nil
}
