package kv

import "github.com/boltwork/boltwork/stripe"

// A lot is the records that a scan has in hand.
type lot struct {
	pile         stripe.Pile
	keyBytes     []byte // the keys alone, when they are set apart
	keys, values []byte // what the index refers to: unless the scan is NoCopy, copies to give away
	at, count    int    // the next to yield, and how many there are
	exhausted    bool   // the merge had no more
}

const (
	maxLot      = 256
	maxLotBytes = 30 << 10 // so that its copy is usually a small object to Go's allocator
	maxKeptLot  = 128 << 10
)

func (l *lot) clear() {
	l.pile.Reset()
	l.keys, l.values, l.at, l.count = nil, nil, 0, 0
}

// pair returns record i. Only a scan for keys alone has nil values.
func (l *lot) pair(i int) (key, value []byte) {
	e := &l.pile.Index[i]
	return l.keys[e.Key:e.KeyEnd:e.KeyEnd], l.values[e.Value:e.ValueEnd:e.ValueEnd]
}

// deal makes the pile's records ready to yield.
func (l *lot) deal(o ScanOption) {
	switch l.count = len(l.pile.Index); {
	case o.has(keysOnly):
		l.setKeysApart(o)
		for i := range l.pile.Index {
			l.pile.Index[i].Value, l.pile.Index[i].ValueEnd = 0, 0
		}
	case !o.has(noCopy) && l.mostlyValues():
		l.setKeysApart(o)
		l.values = give(&l.pile.Bytes, o)
	default:
		l.keys = give(&l.pile.Bytes, o)
		l.values = l.keys
	}
}

// mostlyValues reports whether a caller who keeps the keys would keep far more than
// those, were they not set apart.
func (l *lot) mostlyValues() bool {
	const smallRecord, manyTimes = 256, 4
	size := len(l.pile.Bytes)
	if size <= l.count*smallRecord {
		return false
	}
	keySize := 0
	for _, e := range l.pile.Index {
		keySize += int(e.KeyEnd - e.Key)
	}
	return size > manyTimes*keySize
}

func (l *lot) setKeysApart(o ScanOption) {
	keys := l.keyBytes[:0]
	for i := range l.pile.Index {
		e, at := &l.pile.Index[i], len(keys)
		keys = append(keys, l.pile.Bytes[e.Key:e.KeyEnd]...)
		e.Key, e.KeyEnd = uint32(at), uint32(len(keys))
	}
	l.keyBytes = keys
	l.keys = give(&l.keyBytes, o)
}

// give returns the bytes of a buffer, not nil, for the caller of the scan.
func give(buffer *[]byte, o ScanOption) []byte {
	b := *buffer
	switch {
	case len(b) == 0:
		return []byte{}
	case o.has(noCopy):
		return b
	case len(b) > maxKeptLot:
		*buffer = nil
		return b
	}
	return append([]byte(nil), b...) // which, unlike make, does not clear the memory first
}
