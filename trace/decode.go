package trace

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"time"
)

// A binaryDecoder reads the format drawn in format.go.
type binaryDecoder struct {
	r       io.Reader
	payload bytes.Buffer
	offset  int64 // of the current frame
	read    int64 // bytes taken from r

	rest  []byte // what is left of the payload
	bad   bool   // a field ran past the payload
	last  deltas
	cycle []uint64
	label string // the last one, to save allocating it again

	n       uint64 // of the next event
	mayJump bool   // a dump's ring follows, from any event
}

func newBinaryDecoder(r io.Reader) (*binaryDecoder, error) {
	d := &binaryDecoder{r: r}
	header, err := d.take(len(fileHeader()))
	if err != nil {
		return nil, err
	}
	if v := binary.LittleEndian.Uint32(header[len(magic):]); v != version {
		return nil, versionError(uint64(v))
	}
	return d, nil
}

func versionError(v uint64) error {
	return fmt.Errorf("%w: it is version %d, and this release reads version %d", ErrVersion, v, version)
}

func (d *binaryDecoder) place() string { return fmt.Sprintf("the frame at byte %d", d.offset) }

// take reads n bytes, using memory only as they arrive.
func (d *binaryDecoder) take(n int) ([]byte, error) {
	d.payload.Reset()
	got, err := io.CopyN(&d.payload, d.r, int64(n))
	d.read += got
	if errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%w: it stops at byte %d with no end event", ErrCut, d.read)
	}
	return d.payload.Bytes(), err
}

func (d *binaryDecoder) damaged(why string) error {
	return fmt.Errorf("%w: %s: %s", ErrDamaged, d.place(), why)
}

func (d *binaryDecoder) nextFrame() error {
	offset := d.read
	header, err := d.take(frameHeaderBytes)
	if errors.Is(err, ErrCut) && d.read == offset {
		return io.EOF
	}
	d.offset = offset
	if err != nil {
		return err
	}
	size, sum := binary.LittleEndian.Uint32(header), binary.LittleEndian.Uint32(header[4:])
	if size <= 8 || size > maxPayloadBytes {
		return d.damaged("impossible length")
	}
	payload, err := d.take(int(size))
	if err != nil {
		return err
	}
	if crc32.Checksum(payload, castagnoli) != sum {
		return d.damaged("wrong checksum")
	}
	n := binary.LittleEndian.Uint64(payload)
	if n != d.n && !d.mayJump {
		return d.damaged(fmt.Sprintf("it starts at event %d, where %d was due", n, d.n))
	}
	d.n, d.rest, d.last = n, payload[8:], deltas{}
	return nil
}

func (d *binaryDecoder) next(e *Event) error {
	if len(d.rest) == 0 {
		if err := d.nextFrame(); err != nil {
			return err
		}
	}
	if len(d.rest) < 3 {
		return d.damaged("malformed event")
	}
	*e = Event{Kind: Kind(d.rest[0]), Mode: Mode(d.rest[1] & 3), From: Mode(d.rest[1] >> 2), N: d.n}
	present := d.rest[2]
	d.rest = d.rest[3:]
	d.numbers(e, present)
	if present >= withRange {
		d.slices(e, present)
	}
	if d.bad {
		return d.damaged("malformed event")
	}
	d.n++
	d.mayJump = e.Kind == Start && e.Flags&Partial != 0
	return nil
}

func (d *binaryDecoder) numbers(e *Event, present byte) {
	if present&withTime != 0 {
		d.last.time += time.Duration(d.uvarint())
	}
	e.Time = d.last.time
	if present&withFlags != 0 {
		flags := d.uvarint()
		e.Flags = Flags(flags)
		d.bad = d.bad || flags != uint64(e.Flags)
	}
	if present&withOwner != 0 {
		e.Owner = d.delta(&d.last.owner)
	}
	if present&withLock != 0 {
		e.Lock = d.delta(&d.last.lock)
	}
	if present&withSeq != 0 {
		e.Seq = d.delta(&d.last.seq)
	}
}

func (d *binaryDecoder) slices(e *Event, present byte) {
	if present&withRange != 0 {
		e.Start = d.bytes(d.uvarint())
		if e.Flags&Single == 0 {
			if n := d.uvarint(); n > 0 {
				e.End = d.bytes(n - 1)
			}
		}
	}
	if present&withLabel != 0 {
		if label := d.bytes(d.uvarint()); string(label) != d.label {
			d.label = string(label)
		}
		e.Label = d.label
	}
	if present&withRest != 0 {
		e.Other, e.Waited = d.uvarint(), time.Duration(d.uvarint())
		d.cycle = d.cycle[:0]
		for n := d.uvarint(); n > 0 && !d.bad; n-- {
			d.cycle = append(d.cycle, d.uvarint())
			e.Cycle = d.cycle
		}
	}
}

func (d *binaryDecoder) uvarint() uint64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.bad = true
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *binaryDecoder) delta(last *uint64) uint64 {
	zigzag := d.uvarint()
	*last += zigzag>>1 ^ -(zigzag & 1)
	return *last
}

func (d *binaryDecoder) bytes(n uint64) []byte {
	if n > uint64(len(d.rest)) {
		d.bad = true
		return nil
	}
	b := d.rest[:n:n]
	d.rest = d.rest[n:]
	return b
}
