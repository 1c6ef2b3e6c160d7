// Package layout says how nested buckets are stored as keys and values.
//
// Each bucket owns a prefix, and the root's is [Reserved]. Under a prefix P:
//
//	P | 0x00                              its sequence, as 8 bytes, big-endian; absent for 0
//	P | 0x01 | key                        an entry: a value, or the header of a nested bucket
//	P | uvarint(2 + len(name)) | name     the prefix of that nested bucket
//
// So one range holds a bucket's entries in bbolt's order, one range holds the
// bucket with all that is nested in it, and a header sorts before its contents.
//
// A value is stored as it is, unless it begins with the mark. A header is the
// mark and a [Kind]; so is the start of a value that needed escaping.
//
// Invariant: there are keys under a prefix only while its header exists.
package layout

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/boltwork/boltwork/keys"
)

// Reserved begins every key that belongs to a bucket. Neither UTF-8 text nor a
// tuple begins with 0xff.
const Reserved = "\xffbkt"

const (
	sequenceTag = 0
	entryTag    = 1
	firstLength = 2 // stands for a name of no bytes

	mark = "\xff\x00bkt"
)

// A Prefix places one bucket. It is immutable, and its zero value is the root.
type Prefix struct {
	path   []byte // what follows Reserved
	parent int    // the length of the parent's path
}

// IsRoot reports whether p holds the top-level buckets. The root has no header.
func (p Prefix) IsRoot() bool { return len(p.path) == 0 }

// Child returns the prefix of the bucket with this name in p.
func (p Prefix) Child(name []byte) Prefix {
	path := append(make([]byte, 0, len(p.path)+3+len(name)), p.path...)
	path = binary.AppendUvarint(path, firstLength+uint64(len(name)))
	return Prefix{append(path, name...), len(p.path)}
}

// Parent returns the prefix of the bucket around p. The root's is the root.
func (p Prefix) Parent() Prefix {
	parent := Prefix{path: p.path[:p.parent]}
	for at := 0; at < p.parent; {
		tag, size := binary.Uvarint(p.path[at:])
		parent.parent, at = at, at+size+int(tag-firstLength)
	}
	return parent
}

// Name returns the bucket's own name, which must not be changed.
func (p Prefix) Name() []byte {
	_, size := binary.Uvarint(p.path[p.parent:])
	return p.path[p.parent+size:]
}

// Contains reports whether o is p or is nested in it, at any depth.
func (p Prefix) Contains(o Prefix) bool { return bytes.HasPrefix(o.path, p.path) }

// Len returns the size of the prefix in a stored key.
func (p Prefix) Len() int { return len(Reserved) + len(p.path) }

// Overhead returns how much longer an entry's stored key is than its key.
func (p Prefix) Overhead() int { return p.Len() + 1 }

// Append appends the prefix itself.
func (p Prefix) Append(dst []byte) []byte { return append(append(dst, Reserved...), p.path...) }

// AppendEntry appends the stored key of one of the bucket's entries.
func (p Prefix) AppendEntry(dst, key []byte) []byte {
	return append(append(p.Append(dst), entryTag), key...)
}

// AppendHeader appends the stored key of the bucket's entry in its parent.
func (p Prefix) AppendHeader(dst []byte) []byte {
	return Prefix{path: p.path[:p.parent]}.AppendEntry(dst, p.Name())
}

// AppendSequence appends the stored key of the bucket's sequence.
func (p Prefix) AppendSequence(dst []byte) []byte { return append(p.Append(dst), sequenceTag) }

// Tree returns the range of all that is in the bucket, at any depth.
func (p Prefix) Tree() keys.Range { return keys.Prefix(p.Append(nil)) }

// Entries returns the range of the stored keys of the entries in r.
func (p Prefix) Entries(r keys.Range) keys.Range {
	room := make([]byte, 0, 2*p.Overhead()+len(r.Start)+len(r.End))
	start := p.AppendEntry(room, r.Start)
	end := p.AppendEntry(start[len(start):], r.End)
	if r.End == nil {
		end[len(end)-1]++
	}
	return keys.Between(slices.Clip(start), end)
}

// A Key is a stored key, taken apart.
type Key struct {
	Path     [][]byte // the names of its bucket and of those around it, outermost first
	Entry    []byte   // nil for the bucket's sequence
	Overhead int      // the stored key's length, less that of Entry
}

// Parse takes apart a stored key, whose memory the result shares.
func Parse(stored []byte) (k Key, ok bool) {
	rest, ok := bytes.CutPrefix(stored, []byte(Reserved))
	for ok {
		tag, size := binary.Uvarint(rest)
		if size <= 0 || size > 1 && rest[size-1] == 0 { // cut, or not the shortest form
			break
		}
		rest = rest[size:]
		switch k.Overhead = len(stored) - len(rest); {
		case tag == sequenceTag:
			return k, len(rest) == 0 && len(k.Path) > 0
		case tag == entryTag:
			k.Entry = rest
			return k, len(rest) > 0
		case tag == firstLength || tag-firstLength > uint64(len(rest)):
			return k, false
		}
		k.Path, rest = append(k.Path, rest[:tag-firstLength]), rest[tag-firstLength:]
	}
	return k, false
}

// A Kind says what an entry is.
type Kind byte

// The kinds of entry. A Put into a Flat bucket cannot hit a header, and so need
// not read first.
const (
	Value   Kind = iota
	Flat         // a bucket that has never held another
	Nesting      // a bucket that may hold others
	Absent       // no entry; never stored
)

// IsBucket reports whether k is the kind of a header.
func (k Kind) IsBucket() bool { return k == Flat || k == Nesting }

// Header returns the stored value of a bucket's entry.
func Header(k Kind) []byte { return append([]byte(mark), byte(k)) }

func marked(value []byte) bool { return len(value) > len(mark) && string(value[:len(mark)]) == mark }

// Encode returns the stored form of a value, which is nearly always the value.
func Encode(value []byte) []byte {
	if marked(value) {
		return append(Header(Value), value...)
	}
	return value
}

// Decode returns what a stored entry is, and its value, or nil for a bucket.
func Decode(stored []byte) ([]byte, Kind) {
	if !marked(stored) {
		return stored, Value
	}
	switch kind := Kind(stored[len(mark)]); kind {
	case Value:
		return stored[len(mark)+1:], Value
	case Flat, Nesting:
		return nil, kind
	}
	return stored, Value
}

// EncodeSequence returns the stored form of a sequence.
func EncodeSequence(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

// DecodeSequence undoes [EncodeSequence].
func DecodeSequence(stored []byte) (n uint64, ok bool) {
	if len(stored) != 8 {
		return 0, false
	}
	return binary.BigEndian.Uint64(stored), true
}
