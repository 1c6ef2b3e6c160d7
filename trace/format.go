package trace

import (
	"encoding/binary"
	"hash/crc32"
	"time"
)

// A trace file is a header and then frames, each of which decodes alone, so
// that a ring can drop old ones. Fixed-width numbers are little-endian.
//
//	header  "\x89BWTRACE"  version:u32
//	frame   length:u32  crc32c:u32  payload[length]
//	payload N of the first event:u64  event...
//	event   kind:u8  modes:u8  present:u8  field...
//
// modes holds Mode in bits 0-1 and From in bits 2-3. Each bit of present
// announces a field, in the order of the constants below. Numbers are varints.
// Time, Owner, Lock and Seq are differences from the last such field in the
// frame, and all but Time are signed.
const (
	magic   = "\x89BWTRACE"
	version = 1

	frameHeaderBytes = 8
	frameBytes       = 64 << 10 // a frame is closed once it is this long
	maxEventBytes    = 16 << 20 // of keys, label and cycle; a larger event is lost
	maxPayloadBytes  = maxEventBytes + 2*frameBytes
)

const (
	withTime  = 1 << iota
	withFlags // Flags
	withOwner
	withLock
	withSeq
	withRange // length and Start; unless Single, 0 for no End or length+1 and End
	withLabel // length and Label
	withRest  // Other, Waited, length of Cycle, Cycle
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func fileHeader() []byte { return binary.LittleEndian.AppendUint32([]byte(magic), version) }

// deltas are the values that a frame's next differences are taken from.
type deltas struct {
	time             time.Duration
	owner, lock, seq uint64
}

// A frame is one frame being encoded. Its header is blank until seal.
type frame struct {
	buf  []byte
	last deltas
}

// newFrame starts a frame whose first event is number n, in buf's memory.
func newFrame(buf []byte, n uint64) frame {
	buf = append(buf[:0], make([]byte, frameHeaderBytes)...)
	return frame{buf: binary.LittleEndian.AppendUint64(buf, n)}
}

func (f *frame) empty() bool { return len(f.buf) == frameHeaderBytes+8 }

// add encodes e as having happened at now.
func (f *frame) add(e *Event, now time.Duration) {
	b, at := f.buf, len(f.buf)
	b = append(b, byte(e.Kind), byte(e.Mode&3|e.From&3<<2), 0)
	var present byte
	if now > f.last.time {
		present |= withTime
		b = binary.AppendUvarint(b, uint64(now-f.last.time))
		f.last.time = now
	}
	if e.Flags != 0 {
		present |= withFlags
		b = binary.AppendUvarint(b, uint64(e.Flags))
	}
	if e.Owner != 0 {
		present |= withOwner
		b = binary.AppendVarint(b, int64(e.Owner-f.last.owner))
		f.last.owner = e.Owner
	}
	if e.Lock != 0 {
		present |= withLock
		b = binary.AppendVarint(b, int64(e.Lock-f.last.lock))
		f.last.lock = e.Lock
	}
	if e.Seq != 0 {
		present |= withSeq
		b = binary.AppendVarint(b, int64(e.Seq-f.last.seq))
		f.last.seq = e.Seq
	}
	if e.Start != nil || e.End != nil {
		present |= withRange
		b = appendRange(b, e)
	}
	if e.Label != "" {
		present |= withLabel
		b = append(binary.AppendUvarint(b, uint64(len(e.Label))), e.Label...)
	}
	if e.Other != 0 || e.Waited != 0 || len(e.Cycle) != 0 {
		present |= withRest
		b = appendRest(b, e)
	}
	b[at+2] = present
	f.buf = b
}

func appendRange(b []byte, e *Event) []byte {
	b = append(binary.AppendUvarint(b, uint64(len(e.Start))), e.Start...)
	switch {
	case e.Flags&Single != 0:
		return b
	case e.End == nil:
		return append(b, 0)
	}
	return append(binary.AppendUvarint(b, uint64(len(e.End))+1), e.End...)
}

func appendRest(b []byte, e *Event) []byte {
	b = binary.AppendUvarint(b, e.Other)
	b = binary.AppendUvarint(b, uint64(max(e.Waited, 0)))
	b = binary.AppendUvarint(b, uint64(len(e.Cycle)))
	for _, owner := range e.Cycle {
		b = binary.AppendUvarint(b, owner)
	}
	return b
}

// seal fills in the header of an encoded frame.
func seal(buf []byte) []byte {
	payload := buf[frameHeaderBytes:]
	binary.LittleEndian.PutUint32(buf, uint32(len(payload)))
	binary.LittleEndian.PutUint32(buf[4:], crc32.Checksum(payload, castagnoli))
	return buf
}

func tooLarge(e *Event) bool {
	return len(e.Start)+len(e.End)+len(e.Label)+binary.MaxVarintLen64*len(e.Cycle) > maxEventBytes
}
