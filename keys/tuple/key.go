package tuple

import (
	"encoding/binary"
	"math"
	"math/bits"
	"time"

	"github.com/boltwork/boltwork/keys"
)

const (
	tagBytes = 0x01
	tagText  = 0x02
	tagZero  = 0x18 // an integer's tag is this, plus or minus its size
	tagFloat = 0x30
	tagTime  = 0x40

	// What follows a 0x00 in bytes or text.
	terminator = 0x01
	escaped    = 0xff

	signBit = 1 << 63
	// The one form of NaN, which sorts after every number.
	nanBits = 0x7ff8 << 48
)

// A Key is an encoded tuple. Each method that adds a field returns a new Key and
// leaves the old one as it was, so one Key can begin many others.
type Key []byte

// New returns the tuple of no fields.
func New() Key { return Key{} }

// with returns a copy of k that ends in tag and has room for size more bytes.
func (k Key) with(tag byte, size int) Key {
	return append(append(make(Key, 0, len(k)+1+size), k...), tag)
}

// Text adds a string, which sorts by its bytes.
func (k Key) Text(s string) Key { return appendEscaped(k.with(tagText, len(s)+2), s) }

// Bytes adds a byte string.
func (k Key) Bytes(b []byte) Key { return appendEscaped(k.with(tagBytes, len(b)+2), b) }

func appendEscaped[S string | []byte](k Key, s S) Key {
	for i := range len(s) {
		if k = append(k, s[i]); s[i] == 0 {
			k = append(k, escaped)
		}
	}
	return append(k, 0, terminator)
}

// Int adds an integer. Int and Uint give the same key for the same number.
func (k Key) Int(n int64) Key {
	if n >= 0 {
		return k.Uint(uint64(n))
	}
	size := max(sizeOf(^uint64(n)), 1)
	return k.with(tagZero-byte(size), size).appendLow(uint64(n), size)
}

// Uint adds an unsigned integer.
func (k Key) Uint(n uint64) Key {
	size := sizeOf(n)
	return k.with(tagZero+byte(size), size).appendLow(n, size)
}

func sizeOf(n uint64) int { return (bits.Len64(n) + 7) / 8 }

func (k Key) appendLow(n uint64, size int) Key {
	var all [8]byte
	binary.BigEndian.PutUint64(all[:], n)
	return append(k, all[8-size:]...)
}

// Float adds a floating-point number. Floats sort after all integers, not among
// them. Negative zero becomes zero, and every NaN becomes one that sorts last.
func (k Key) Float(f float64) Key {
	return binary.BigEndian.AppendUint64(k.with(tagFloat, 8), orderedBits(f))
}

func orderedBits(f float64) uint64 {
	switch {
	case math.IsNaN(f):
		return nanBits | signBit
	case f < 0:
		return ^math.Float64bits(f)
	}
	return math.Float64bits(f) | signBit
}

// Time adds an instant, to the nanosecond. Its time zone is not kept.
func (k Key) Time(t time.Time) Key {
	k = binary.BigEndian.AppendUint64(k.with(tagTime, 12), uint64(t.Unix())^signBit)
	return binary.BigEndian.AppendUint32(k, uint32(t.Nanosecond()))
}

// Range returns the range of k and of every tuple that begins with its fields.
// Fields match whole: the range of "ann" does not hold "anna".
func (k Key) Range() keys.Range {
	if len(k) == 0 {
		return keys.Between([]byte{}, []byte{tagTime + 1})
	}
	return keys.Prefix(k)
}
