package boltfile

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/boltwork/boltwork/kv"
)

const (
	branchPage = 0x01
	leafPage   = 0x02
	bucketFlag = 0x01

	maxHeight = 64
	// bbolt splits any node of more than four elements that overflows its page.
	maxNodeSize = 5 * kv.MaxValueSize
)

// A tree is one bucket of a source.
type tree struct {
	root, sequence uint64
	inline         []byte // its only leaf, if root is 0
	page           uint64 // where it is described
}

// An item is a key with a value, or with a nested bucket.
type item struct {
	key, value []byte
	nested     *tree
}

// A walker reads trees, each page of them once at most.
type walker struct {
	*source
	seen  []uint64 // a bit for each page
	spare [][]byte // buffers for nodes
}

func (s *source) walker() *walker { return &walker{source: s, seen: make([]uint64, s.pages/64+1)} }

// A visitor is lent each item of a tree, in order. It may walk the nested tree.
type visitor func(item) error

// A descent is the walk of one tree.
type descent struct {
	*walker
	visit visitor
	last  []byte // the greatest key so far
}

func (w *walker) walk(t *tree, visit visitor) error {
	d := descent{walker: w, visit: visit}
	if t.root != 0 {
		return d.descend(t.root, 0)
	}
	n := node{t.inline, t.page}
	if size, ok := n.size(); !ok || n.flags() != leafPage || size != int64(len(t.inline)) {
		return n.damaged()
	}
	return d.leaf(n)
}

func (d *descent) descend(id uint64, depth int) error {
	n, err := d.read(id)
	if err != nil {
		return err
	}
	defer func() { d.spare = append(d.spare, n.data) }()
	switch {
	case depth == maxHeight:
		return n.damaged()
	case n.count() == 0 && (id != d.root || n.flags() != leafPage || [elementSize]byte(n.element(0)) != [elementSize]byte{}):
		return n.damaged() // only a file with no buckets has an empty page, and that is blank
	case n.flags() == leafPage:
		return d.leaf(n)
	}
	for i := range n.count() {
		if err := d.descend(native.Uint64(n.element(i)[8:]), depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (d *descent) leaf(n node) error {
	for i := range n.count() {
		e := n.element(i)
		flags, body, keySize := native.Uint32(e), e[native.Uint32(e[4:]):], native.Uint32(e[8:])
		it := item{key: body[:keySize], value: body[keySize:][:native.Uint32(e[12:])]}
		if bytes.Compare(it.key, d.last) <= 0 {
			return damaged("page %d has a key out of order", n.id)
		}
		d.last = append(d.last[:0], it.key...)
		if flags != 0 {
			if flags != bucketFlag || len(it.value) < bucketHeaderSize {
				return n.damaged()
			}
			it.nested = &tree{native.Uint64(it.value), native.Uint64(it.value[8:]), it.value[bucketHeaderSize:], n.id}
			if it.nested.root != 0 && len(it.nested.inline) > 0 {
				return n.damaged()
			}
		}
		if err := d.visit(it); err != nil {
			return err
		}
	}
	return nil
}

// read returns a node whose elements all lie within its data.
func (w *walker) read(id uint64) (node, error) {
	n := node{id: id}
	if last := len(w.spare) - 1; last >= 0 {
		n.data, w.spare = w.spare[last][:0], w.spare[:last]
	}
	if err := w.claim(id, 1); err != nil {
		return n, err
	}
	if err := w.extend(&n, w.pageSize); err != nil {
		return n, err
	}
	if native.Uint64(n.data) != id {
		return n, n.damaged()
	}
	further := uint64(native.Uint32(n.data[12:]))
	if err := w.claim(id+1, further); err != nil {
		return n, err
	}
	room := int64(1+further) * w.pageSize
	if err := w.extend(&n, min(n.tableSize(), room)); err != nil {
		return n, err
	}
	size, ok := n.size()
	switch {
	case !ok || size > room:
		return n, n.damaged()
	case size > maxNodeSize:
		return n, fmt.Errorf("%w: page %d holds %d bytes; the limit for a value is %d", kv.ErrTooLarge, id, size, kv.MaxValueSize)
	}
	err := w.extend(&n, size)
	return n, err
}

// claim marks count pages as read.
func (w *walker) claim(first, count uint64) error {
	if first < 2 || first > w.pages || count > w.pages-first {
		return damaged("it refers to page %d, which is not one of its %d", first, w.pages)
	}
	for id := first; id < first+count; id++ {
		word, bit := &w.seen[id/64], uint64(1)<<(id%64)
		if *word&bit != 0 {
			return damaged("page %d is used twice", id)
		}
		*word |= bit
	}
	return nil
}

// extend reads on until n has its first size bytes.
func (w *walker) extend(n *node, size int64) error {
	have := len(n.data)
	if size <= int64(have) {
		return nil
	}
	n.data = slices.Grow(n.data, int(size)-have)[:size]
	if _, err := w.file.ReadAt(n.data[have:], int64(n.id)*w.pageSize+int64(have)); err != nil {
		return fmt.Errorf("page %d: %w", n.id, err)
	}
	return nil
}

// A node is a branch or a leaf.
type node struct {
	data []byte
	id   uint64
}

func (n node) flags() uint16        { return native.Uint16(n.data[8:]) }
func (n node) count() int           { return int(native.Uint16(n.data[10:])) }
func (n node) tableSize() int64     { return pageHeaderSize + int64(n.count())*elementSize }
func (n node) element(i int) []byte { return n.data[pageHeaderSize+i*elementSize:] }
func (n node) damaged() error       { return damaged("page %d is malformed", n.id) }

// size returns where the node ends, if its keys and values follow its elements
// with no gap and no overlap, as bbolt writes them.
func (n node) size() (end int64, ok bool) {
	if len(n.data) < pageHeaderSize || n.flags() != branchPage && n.flags() != leafPage || n.tableSize() > int64(len(n.data)) {
		return 0, false
	}
	end = n.tableSize()
	for i := range n.count() {
		e, valueSize := n.element(i), uint32(0)
		if n.flags() == leafPage {
			e, valueSize = e[4:], native.Uint32(e[12:])
		}
		if int64(pageHeaderSize+i*elementSize)+int64(native.Uint32(e)) != end {
			return 0, false
		}
		end += int64(native.Uint32(e[4:])) + int64(valueSize)
	}
	return end, true
}
