package stripe

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"iter"

	"github.com/boltwork/boltwork/keys"
)

// A wreck is what can be learnt of a shard file short of reading its blocks.
//
// Pages that bbolt has freed keep their contents, so a block or a label that
// verifies may still be out of date. The meta page, the tree and the freelist
// each tell the current from the old, and any of them may be what is damaged.
type wreck struct {
	name     string
	label    label
	labelled bool // otherwise the label has only what the manifest or the name gives
	current  bool // the label is that of the state that is read
	unsure   bool // a later state may have been lost without trace
	vouched  bool // the freelist has the checksum that the manifest gives

	meta state // with a count of 0 if the state is not one that a meta page names
	root uint64
}

func (w *wreck) examine(ctx context.Context, file io.ReaderAt, size int64) error {
	in := &window{file: file, size: size}
	meta, valid, _ := readMetas(file) // valid says enough
	if w.meta = meta; valid > 0 {
		w.root = meta.root
		w.label, w.labelled = in.label(meta.root, w.label)
		w.current = w.labelled
		_ = w.meta.readFreelist(in) // or meta.free stays nil
	}
	if valid == 2 && w.labelled {
		return nil
	}
	// The root is lost, or the meta page that is lost may have been the newer.
	w.unsure = valid < 2
	hasMeta := w.labelled
	for id := uint64(2); id < in.pageCount() && ctx.Err() == nil; id++ {
		l, ok := in.label(id, label{})
		if !ok || w.labelled && cmp.Or(cmp.Compare(l.Applied, w.label.Applied), cmp.Compare(l.Through, w.label.Through)) <= 0 {
			continue
		}
		if w.label, w.labelled = l, true; valid < 2 {
			w.meta, w.root, w.current = state{}, id, true
			w.unsure = !hasMeta // or it is the one commit after that meta page's
		}
	}
	return ctx.Err()
}

// adopt tells w what the manifest knows of it.
func (w *wreck) adopt(store StoreID, e shardEntry, bounds keys.Range) {
	w.label.Store, w.label.Range = store, bounds
	if w.meta.free != nil && w.meta.txid == e.Txid {
		if w.vouched = w.meta.freelistSum == e.Freelist; !w.vouched {
			w.meta.free = nil
		}
	}
}

// reaches reports whether the state that is read is no older than e requires.
func (w *wreck) reaches(e shardEntry) bool {
	if w.meta.count > 0 {
		return w.meta.txid >= e.Txid
	}
	return !w.labelled || w.label.Through >= e.Applied
}

func (w *wreck) piece() Piece {
	return Piece{Range: w.label.Range, Through: w.label.Through, Applied: w.label.Applied, source: w}
}

// An element is an entry of a leaf.
type element struct {
	name         []byte
	offset, size int64 // of its value
}

// elements yields what would be the entries if there were a leaf at offset.
// Only checksums say whether they are, so one damaged entry hides no other.
func (w *window) elements(offset int64) iter.Seq[element] {
	return func(yield func(element) bool) {
		head := w.at(offset, pageHeaderSize+elementSize)
		if head == nil {
			return
		}
		// The first entry's key follows the last entry, which gives the count again.
		count := min(max(int64(native.Uint16(head[10:])), int64(native.Uint32(head[pageHeaderSize+4:]))/elementSize), maxElements)
		table := w.at(offset+pageHeaderSize, min(count*elementSize, w.size-offset-pageHeaderSize))
		for i := 0; i+elementSize <= len(table); i += elementSize {
			e := table[i:]
			at, length := offset+pageHeaderSize+int64(i)+int64(native.Uint32(e[4:])), int64(native.Uint32(e[8:]))
			if length == 0 || length > maxNameSize {
				continue
			}
			name := w.at(at, length)
			if name != nil && !yield(element{name, at + length, int64(native.Uint32(e[12:]))}) {
				return
			}
		}
	}
}

// bucket finds a bucket in what would be the root page id. It returns the
// bucket's own root page or, if that is 0, the offset of its inline leaf.
func (w *window) bucket(id uint64, name []byte) (root uint64, inline int64, ok bool) {
	for e := range w.elements(int64(id) * pageSize) {
		if head := w.at(e.offset, bucketHeaderSize); head != nil && bytes.Equal(e.name, name) {
			return native.Uint64(head), e.offset + bucketHeaderSize, true
		}
	}
	return 0, 0, false
}

// label returns the label under what would be the root page id, or else otherwise.
func (w *window) label(id uint64, otherwise label) (label, bool) {
	const maxLabelSize = 64 << 10 // two of the longest keys, in base 64, and the summary
	root, leaf, ok := w.bucket(id, labelBucket)
	if root != 0 {
		leaf = int64(root) * pageSize
	}
	if ok {
		for e := range w.elements(leaf) {
			var l label
			if e.size <= maxLabelSize && unseal(w.at(e.offset, e.size), &l) == nil {
				return l, true
			}
		}
	}
	return otherwise, false
}
