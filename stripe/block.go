package stripe

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
)

// A Record is a key and its value.
type Record struct {
	Key, Value []byte
	Expiry     int64 // Unix nanoseconds, or 0 for never
}

// RecordOverhead is what a record counts for in a shard's live bytes, besides
// its key and value.
const RecordOverhead = 32

func (r *Record) weight() int64 { return int64(len(r.Key) + len(r.Value) + RecordOverhead) }

func (r *Record) expired(now int64) bool { return Expired(r.Expiry, now) }

// Expired reports whether a [Record]'s Expiry has come by now.
func Expired(expiry, now int64) bool { return expiry != 0 && expiry <= now }

// A shard's records are packed into blocks of about a kilobyte, and each block
// is one bbolt value. That divides bbolt's cost for a key by the records in a
// block, and lets a block vouch for the keys that are absent: it holds every
// record from its start up to its end, which is where the next block starts.
//
//	name    'k' | end          or 'l' for the last block, which has no end
//	block   crc (4) | head length (2) | count (2) | shared (2) | rest (2) | rest of start
//	        | record offsets (2 each) | records | large values
//	record  flags (1) | key length (2) | [expiry (8)] | key | value
//
// Numbers are little-endian. The start is the first `shared` bytes of the end,
// then the rest. The head is all but the large values; the crc covers it, the
// name and the shard's identity. In place of a large value its record has an
// offset from the end of the head, a length and a crc, 4 bytes each.
const (
	blockHeaderSize  = 12
	recordHeaderSize = 3
	largeRefSize     = 12
	maxNameSize      = 1 << 15 // bbolt's limit on a key
	maxInlineValue   = 1536

	flagExpires = 1
	flagLarge   = 2

	namePrefix = 'k'
)

var (
	lastName   = []byte{'l'}
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errBlockChecksum  = errors.New("block fails its checksum")
	errBlockMalformed = errors.New("block is malformed")
	errValueChecksum  = errors.New("value fails its checksum")
)

func blockChecksum(seed uint32, name, head []byte) uint32 {
	return crc32.Update(crc32.Update(seed, castagnoli, name), castagnoli, head[4:])
}

// appendSummed appends a large value to dst, and returns its checksum too. Summing
// each piece while its copy is in the processor's cache halves the time.
func appendSummed(dst, value []byte) (_ []byte, sum uint32) {
	dst = slices.Grow(dst, len(value))
	for piece := range slices.Chunk(value, 16<<10) {
		dst = append(dst, piece...)
		sum = crc32.Update(sum, castagnoli, dst[len(dst)-len(piece):])
	}
	return dst, sum
}

// A block is a decoded view of a bbolt entry whose head has been verified.
type block struct {
	name, head, large []byte
	offsets           []byte
	count             int
	checksum          uint32
}

func (b *block) decode(seed uint32, name, data []byte) error {
	if len(name) == 0 || len(name) > maxNameSize || len(data) < blockHeaderSize {
		return errBlockMalformed
	}
	headLen := int(le.Uint16(data[4:]))
	if headLen < blockHeaderSize || headLen > len(data) || blockChecksum(seed, name, data[:headLen]) != le.Uint32(data) {
		return errBlockChecksum
	}
	b.name, b.head, b.large = name, data[:headLen], data[headLen:]
	b.checksum, b.count = le.Uint32(data), int(le.Uint16(data[6:]))
	from := blockHeaderSize + int(le.Uint16(data[10:]))
	if int(le.Uint16(data[8:])) >= len(name) || from+2*b.count > headLen {
		return errBlockMalformed
	}
	b.offsets = data[from : from+2*b.count]
	return nil
}

// end returns the first key past the block, or nil for the last block.
func (b *block) end() []byte {
	if b.name[0] != namePrefix {
		return nil
	}
	return b.name[1:]
}

// appendStart appends the least key that the block answers for.
func (b *block) appendStart(dst []byte) []byte {
	shared, rest := int(le.Uint16(b.head[8:])), int(le.Uint16(b.head[10:]))
	return append(append(dst, b.name[1:1+shared]...), b.head[blockHeaderSize:blockHeaderSize+rest]...)
}

// offset returns where record i begins, or with i == count where the last ends.
func (b *block) offset(i int) int {
	if i == b.count {
		return len(b.head)
	}
	return int(le.Uint16(b.offsets[2*i:]))
}

// bytesOf returns record i, or nil if its offsets are wrong.
func (b *block) bytesOf(i int) []byte {
	from, to := b.offset(i), b.offset(i+1)
	if from > to || to > len(b.head) {
		return nil
	}
	return b.head[from:to:to]
}

// record decodes record i. For a large value, r.Value is only its reference.
func (b *block) record(i int, r *Record) (large bool, err error) {
	data := b.bytesOf(i)
	if len(data) < recordHeaderSize {
		return false, errBlockMalformed
	}
	flags, key, value := recordLayout(data)
	if large = flags&flagLarge != 0; value > len(data) || large && len(data)-value != largeRefSize {
		return false, errBlockMalformed
	}
	r.Key, r.Value, r.Expiry = data[key:value:value], data[value:], recordExpiry(data)
	return large, nil
}

// recordLayout reads a record's header, and returns where its key and its value begin.
func recordLayout(data []byte) (flags byte, key, value int) {
	key = recordHeaderSize + 8*int(data[0]&flagExpires)
	return data[0], key, key + int(le.Uint16(data[1:]))
}

func recordExpiry(data []byte) int64 {
	if data[0]&flagExpires == 0 {
		return 0
	}
	return int64(le.Uint64(data[recordHeaderSize:]))
}

// largeValue returns the bytes that ref points to, and the checksum that they
// should have.
func (b *block) largeValue(ref []byte) ([]byte, uint32, error) {
	from := uint64(le.Uint32(ref))
	to := from + uint64(le.Uint32(ref[4:]))
	if to > uint64(len(b.large)) {
		return nil, 0, errBlockMalformed
	}
	return b.large[from:to:to], le.Uint32(ref[8:]), nil
}

// search returns the index of the first record whose key is not below key.
func (b *block) search(key []byte) (int, error) {
	var r Record
	lo, hi := 0, b.count
	for lo < hi {
		mid := (lo + hi) / 2
		if _, err := b.record(mid, &r); err != nil {
			return 0, err
		}
		if bytes.Compare(r.Key, key) < 0 {
			lo = mid + 1
		} else {
			hi = mid
		}
	}
	return lo, nil
}
