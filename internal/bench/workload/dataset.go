package workload

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math/bits"
	"math/rand/v2"

	"github.com/boltwork/boltwork/keys"
)

// Limits on Params.
const (
	PositionSize = 8 // key bytes that tell keys apart
	MinKeys      = 2
	MaxKeys      = 1 << 30
	MaxClients   = 1 << clientBits
)

const (
	clientBits = 14
	headerSize = 8
	// noiseSpan is large enough that neighbouring values rarely repeat one
	// another, so they do not compress, and small enough to stay in cache.
	noiseSpan = 64 << 10
)

// A Shape says all there is to know about a dataset.
type Shape struct{ Keys, KeySize, KeyPrefix, ValueSize int }

// A Dataset computes records, so that any answer can be checked without
// storing what was written.
//
// A record follows from a 64-bit position and a 32-bit number, which a workload
// may use as a version or as a balance:
//
//	key:   shared prefix | position, big-endian | noise
//	value: low half of the position | number | noise
//
// Record i has i in the high bits of its position, so keys sort as their
// indexes do, with wide gaps for inserts. The top bit is clear.
type Dataset struct {
	Shape
	shift  uint
	prefix []byte
	noise  []byte
}

func newDataset(p Params) *Dataset {
	d := &Dataset{
		Shape:  Shape{p.Keys, p.KeySize, p.KeyPrefix, p.ValueSize},
		shift:  uint(63 - bits.Len(uint(p.Keys-1))),
		prefix: bytes.Repeat([]byte("prefix/"), p.KeyPrefix)[:p.KeyPrefix],
		noise:  make([]byte, noiseSpan+max(p.KeySize, p.ValueSize)),
	}
	_, _ = rand.NewChaCha8([32]byte{}).Read(d.noise) // it never fails
	return d
}

// scramble is a bijection that spreads every bit of x over the result.
func scramble(x uint64) uint64 {
	x = (x ^ x>>32) * 0x9e3779b97f4a7c15
	x = (x ^ x>>29) * 0xd6e8feb86659fd93
	return x ^ x>>32
}

// position is where record i lies. It is even; inserted records take odd ones.
func (d *Dataset) position(i int) uint64 {
	low := uint64(i) * 0x9e3779b97f4a7c15 >> ((64 - d.shift) & 63)
	return uint64(i)<<(d.shift&63) | low&^1
}

// gap returns an odd position among the records, which looks random and
// differs for each id below 2^61.
func (d *Dataset) gap(id uint64) uint64 {
	return newShuffle(uint64(d.Keys)<<(d.shift-1)).at(id)<<1 | 1
}

func (d *Dataset) noiseFor(pos uint64, number uint32, size int) []byte {
	return d.noise[((pos+uint64(number))*0xd6e8feb86659fd93>>32)%noiseSpan:][:size]
}

func (d *Dataset) appendKey(dst []byte, pos uint64) []byte {
	dst = binary.BigEndian.AppendUint64(append(dst, d.prefix...), pos)
	return append(dst, d.noiseFor(pos, 0, d.KeySize-d.KeyPrefix-PositionSize)...)
}

func (d *Dataset) appendValue(dst []byte, pos uint64, number uint32) []byte {
	end := len(dst) + d.ValueSize
	dst = binary.LittleEndian.AppendUint64(dst, uint64(number)<<32|pos&(1<<32-1))
	if d.ValueSize <= headerSize {
		return dst[:end]
	}
	return append(dst, d.noiseFor(pos, number, d.ValueSize-headerSize)...)
}

// numbered reports whether values have room for their number.
func (d *Dataset) numbered() bool { return d.ValueSize >= headerSize }

// positionOf reads a key of the right size.
func (d *Dataset) positionOf(key []byte) uint64 { return binary.BigEndian.Uint64(key[d.KeyPrefix:]) }

// numberOf reads a value that has passed glance.
func numberOf(value []byte) uint32 {
	if len(value) < headerSize {
		return 0
	}
	return binary.LittleEndian.Uint32(value[4:])
}

// glance reports whether value has the right size and belongs to pos.
func (d *Dataset) glance(pos uint64, value []byte) bool {
	return len(value) == d.ValueSize && (len(value) < 4 || binary.LittleEndian.Uint32(value) == uint32(pos))
}

// checkValue looks at the header, and if thorough at every byte.
func (d *Dataset) checkValue(pos uint64, value []byte, thorough bool) error {
	if !d.glance(pos, value) {
		return wrongf("key %s has a value of %d bytes that is not its own", d.name(pos), len(value))
	}
	if thorough && len(value) > headerSize &&
		!bytes.Equal(value[headerSize:], d.noiseFor(pos, numberOf(value), len(value)-headerSize)) {
		return wrongf("key %s has a damaged value", d.name(pos))
	}
	return nil
}

// checkRecord looks at every byte of a record and returns its position.
func (d *Dataset) checkRecord(key, value []byte) (uint64, error) {
	if len(key) == d.KeySize {
		pos, rest := d.positionOf(key), key[d.KeyPrefix+PositionSize:]
		if bytes.HasPrefix(key, d.prefix) && bytes.Equal(rest, d.noiseFor(pos, 0, len(rest))) {
			return pos, d.checkValue(pos, value, true)
		}
	}
	return 0, wrongf("key %s was never written", keys.Quote(key))
}

func (d *Dataset) name(pos uint64) string { return keys.Quote(d.appendKey(nil, pos)) }

// Sorted yields the records in key order, reusing their bytes.
func (d *Dataset) Sorted() iter.Seq2[[]byte, []byte] { return d.records(func(i int) int { return i }) }

func (d *Dataset) records(order func(int) int) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		var key, value []byte
		for i := range d.Keys {
			pos := d.position(order(i))
			key, value = d.appendKey(key[:0], pos), d.appendValue(value[:0], pos, 0)
			if !yield(key, value) {
				return
			}
		}
	}
}
