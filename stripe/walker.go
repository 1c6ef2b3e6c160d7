package stripe

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"unsafe"

	"github.com/boltwork/boltwork/internal/vfs"
	"github.com/boltwork/boltwork/keys"
)

// A walker moves over one shard's blocks. It takes nothing on the tree's word:
// each block must verify, and must be the one that answers for the key wanted.
// Its methods read the mapping, so they run under a guard. Their errors say what
// is wrong, for the caller to pass to damaged.
type walker struct {
	block
	shard  *shard
	cursor treeCursor
	start  []byte // of the block
	target []byte

	// What has been walked since the last seek.
	fromEdge bool // it began at the first or the last block
	records  int64
	digest   uint64
	unhinted int // bytes since read-ahead was last asked for
}

var errMissingBlock = errors.New("a block is missing or out of place")

func (w *walker) done() { w.shard.walkers.Put(w) }

// seek moves to the block that answers for key.
func (w *walker) seek(key []byte) error {
	w.target = append(append(append(w.target[:0], namePrefix), key...), 0)
	if err := w.seekTarget(); err != nil {
		return err
	}
	if bytes.Compare(w.start, key) > 0 || !keys.Below(key, w.end()) {
		return errMissingBlock
	}
	w.fromEdge = len(w.start) == 0
	return nil
}

// seekBelow moves to the block that answers for the keys just below end, which
// is not empty.
func (w *walker) seekBelow(end []byte) error {
	if end == nil {
		w.target = append(w.target[:0], lastName...)
	} else {
		w.target = append(append(w.target[:0], namePrefix), end...)
	}
	if err := w.seekTarget(); err != nil {
		return err
	}
	if !keys.Below(w.start, end) || keys.CompareEnds(w.end(), end) < 0 {
		return errMissingBlock
	}
	w.fromEdge = w.end() == nil
	return nil
}

func (w *walker) seekTarget() error {
	if w.shard.rolledBack() {
		return errRolledBack
	}
	w.records, w.digest, w.unhinted = 0, 0, 0
	return w.load(w.cursor.seek(w.target))
}

// verifyAgain is for a walk that has paused: the block's pages may have been read
// from the disk a second time.
func (w *walker) verifyAgain() error {
	if w.shard.rolledBack() {
		return errRolledBack
	}
	if blockChecksum(w.shard.seed, w.name, w.head) != w.checksum {
		return errBlockChecksum
	}
	return nil
}

// next moves to the following block, if there is one.
func (w *walker) next() (bool, error) {
	end := w.end()
	if end == nil {
		return false, w.compareTotals()
	}
	if err := w.load(w.cursor.move(1)); err != nil {
		return false, err
	}
	if !bytes.Equal(w.start, end) {
		return false, errMissingBlock
	}
	w.hint(0)
	return true, nil
}

// prev moves to the block before, if there is one.
func (w *walker) prev() (bool, error) {
	if len(w.start) == 0 {
		return false, w.compareTotals()
	}
	w.start, w.target = w.target, w.start
	if err := w.load(w.cursor.move(-1)); err != nil {
		return false, err
	}
	if !bytes.Equal(w.end(), w.target) {
		return false, errMissingBlock
	}
	w.hint(-readAhead)
	return true, nil
}

func (w *walker) load(name, data []byte, err error) error {
	if name == nil {
		return cmp.Or(err, errMissingBlock)
	}
	if err := w.decode(w.shard.seed, name, data); err != nil {
		return err
	}
	w.start = w.appendStart(w.start[:0])
	w.records += int64(w.count)
	w.digest += uint64(w.checksum)
	return nil
}

// compareTotals, at the end of a walk over the whole shard, finds blocks that
// are sound but out of date.
func (w *walker) compareTotals() error {
	if l := &w.shard.label; w.fromEdge && (w.records != l.Records || w.digest != l.Digest) {
		return fmt.Errorf("its %d records do not match the %d in its digest", w.records, l.Records)
	}
	return nil
}

// read decodes record i of the block. Unless withValue is set, a large value is
// neither read nor verified, and only its length may be used.
func (w *walker) read(i int, r *Record, withValue bool) error {
	large, err := w.record(i, r)
	if !large {
		return err
	}
	var sum uint32
	if r.Value, sum, err = w.largeValue(r.Value); err != nil || !withValue {
		return err
	}
	w.hintLarge(r.Value)
	if crc32.Checksum(r.Value, castagnoli) != sum {
		return errValueChecksum
	}
	return nil
}

// appendValue appends the value of record i, and verifies the copy if it is large.
func (w *walker) appendValue(dst []byte, i int) ([]byte, error) {
	var r Record
	large, err := w.record(i, &r)
	if !large {
		return append(dst, r.Value...), err
	}
	stored, want, err := w.largeValue(r.Value)
	if err != nil {
		return dst, err
	}
	w.hintLarge(stored)
	dst, sum := appendSummed(dst, stored)
	if sum != want {
		return dst, errValueChecksum
	}
	return dst, nil
}

// get is [Layout.Append].
func (w *walker) get(dst, key []byte) (value []byte, expiry int64, err error) {
	if err := w.seek(key); err != nil {
		return nil, 0, err
	}
	i, err := w.search(key)
	if err != nil || i == w.count {
		return nil, 0, err
	}
	var r Record
	if _, err := w.record(i, &r); err != nil || !bytes.Equal(r.Key, key) {
		return nil, 0, err
	}
	value, err = w.appendValue(dst, i)
	return value, r.Expiry, err
}

// bbolt tells the kernel that its reads are random, so pages that are not cached
// come one at a time. A long walk, or a read of a long value, has to ask for more.
const (
	readAhead = 256 << 10
	longValue = 32 << 10
)

func (w *walker) hint(offset int) {
	if w.unhinted += len(w.head); w.unhinted >= readAhead/2 {
		w.unhinted = 0
		w.readAhead(w.head, offset, readAhead)
	}
}

func (w *walker) hintLarge(value []byte) {
	if w.unhinted += len(value); len(value) >= longValue {
		w.readAhead(value, 0, len(value))
	}
}

func (w *walker) readAhead(mapped []byte, offset, n int) {
	at := int64(uintptr(unsafe.Pointer(unsafe.SliceData(mapped))) - uintptr(unsafe.Pointer(unsafe.SliceData(w.shard.mapping))))
	vfs.ReadAhead(w.shard.os, max(at+int64(offset), 0), int64(n))
}
