// Package batch encodes a list of writes. A commit's log record, a run of a
// bulk load and a frame of a backup are each one batch.
//
// A batch is a sequence of operations, applied in order:
//
//	kind (1) | key length (uvarint) | value length (uvarint) | [number (8)] | key | value
//
// The kind's top bit says that the number, little-endian, is present.
package batch

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/boltwork/boltwork/keys"
)

// Limits on what a store holds.
const (
	MaxKeySize   = 16 << 10
	MaxValueSize = 64 << 20
)

// ErrMalformed reports bytes that are not a batch.
var ErrMalformed = errors.New("malformed batch")

// A Kind says what an [Op] does. The numbers are part of the file formats.
type Kind uint8

// The kinds.
const (
	Put         Kind = 1 // Key gets Value; Number is its expiry in Unix nanoseconds, or 0
	Delete      Kind = 2 // Key is removed
	DeleteRange Kind = 3 // the keys of Range are removed
	Reserve     Kind = 4 // the sequence named Key may have given out ids up to Number
	Loaded      Kind = 5 // a bulk load has changed Range, directly in the shards

	hasNumber = 0x80
)

const maxHeaderSize = 1 + 3 + 4 + 8

// An Op is one write.
type Op struct {
	Key, Value []byte
	Number     int64
	Kind       Kind
}

// RangeOp returns an operation on r, which must not be empty.
func RangeOp(kind Kind, r keys.Range) Op { return Op{Kind: kind, Key: r.Start, Value: r.End} }

// IsPoint reports whether op is a Put or a Delete.
func (op *Op) IsPoint() bool { return op.Kind <= Delete }

// Range returns the range of an operation made by [RangeOp].
func (op *Op) Range() keys.Range {
	if len(op.Value) == 0 {
		return keys.Range{Start: op.Key}
	}
	return keys.Between(op.Key, op.Value)
}

// Touches reports whether op changes a key in r.
func (op *Op) Touches(r keys.Range) bool {
	if op.IsPoint() {
		return r.Contains(op.Key)
	}
	return op.Kind != Reserve && r.Overlaps(op.Range())
}

// Append adds op to the batch b.
func Append(b []byte, op *Op) []byte {
	if need := len(op.Key) + len(op.Value) + maxHeaderSize; need > cap(b)-len(b) {
		b = slices.Grow(b, max(need, len(b))) // append would copy a large batch many times
	}
	kind := byte(op.Kind)
	if op.Number != 0 {
		kind |= hasNumber
	}
	b = append(b, kind)
	b = binary.AppendUvarint(b, uint64(len(op.Key)))
	b = binary.AppendUvarint(b, uint64(len(op.Value)))
	if op.Number != 0 {
		b = binary.LittleEndian.AppendUint64(b, uint64(op.Number))
	}
	return append(append(b, op.Key...), op.Value...)
}

// A Reader is the unread part of a batch.
type Reader []byte

// Next decodes one operation into op, which then shares the batch's memory.
// It returns false at the end, and at malformed bytes, which stay unread.
func (r *Reader) Next(op *Op) bool {
	b := *r
	if len(b) < 3 {
		return false
	}
	keyLen, n := binary.Uvarint(b[1:])
	if n <= 0 || keyLen > MaxKeySize+1 { // a range may end just after the longest key
		return false
	}
	valueLen, m := binary.Uvarint(b[1+n:])
	if m <= 0 || valueLen > MaxValueSize {
		return false
	}
	kind, at := b[0], 1+n+m
	op.Kind, op.Number = Kind(kind&^hasNumber), 0
	if kind&hasNumber != 0 {
		if len(b) < at+8 {
			return false
		}
		op.Number = int64(binary.LittleEndian.Uint64(b[at:]))
		at += 8
	}
	mid, end := at+int(keyLen), at+int(keyLen+valueLen)
	if end > len(b) || op.Kind < Put || op.Kind > Loaded {
		return false
	}
	op.Key, op.Value = b[at:mid:mid], b[mid:end:end]
	*r = b[end:]
	return true
}

// Validate returns [ErrMalformed] unless all of b decodes.
func Validate(b []byte) error {
	r := Reader(b)
	var op Op
	for r.Next(&op) {
		if op.IsPoint() && len(op.Key) > MaxKeySize {
			return ErrMalformed
		}
	}
	if len(r) > 0 {
		return ErrMalformed
	}
	return nil
}
