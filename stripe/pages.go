package stripe

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"io"
	"sort"
)

// bbolt trusts its pages: a branch that points to itself overflows the stack,
// and a wrong length or freelist makes a write destroy good data. This file
// reads just enough of bbolt's format, version 2, to check a page before bbolt
// acts on it. Numbers are in the machine's byte order.
//
//	page      id (8) | flags (2) | count (2) | overflow (4) | elements | their keys and values
//	branch    position (4) | key length (4) | child (8)
//	leaf      flags (4) | position (4) | key length (4) | value length (4)
//	meta      magic (4) | version (4) | page size (4) | flags (4) | root (8) | sequence (8)
//	          | freelist (8) | pages (8) | txid (8) | FNV-1a (8)
const (
	pageSize       = 8 << 10
	pageHeaderSize = 16
	elementSize    = 16
	metaSize       = 64
	boltMagic      = 0xED0CDAED
	boltVersion    = 2

	branchPage   = 0x01
	leafPage     = 0x02
	freelistPage = 0x10

	maxHeight = 40
)

var native = binary.NativeEndian

// pages is a bbolt file as of one commit.
type pages struct {
	file                        io.ReaderAt
	root, freelist, count, txid uint64
}

// readMeta picks the commit that bbolt would, and checks that the file holds it.
func readMeta(file io.ReaderAt, size int64) (pages, error) {
	p, valid, err := readMetas(file)
	switch {
	case size < 2*pageSize:
		err = fmt.Errorf("file is cut to %d bytes", size)
	case err != nil:
	case valid == 0:
		err = errors.New("both meta pages are damaged")
	case p.count > uint64(size/pageSize):
		err = fmt.Errorf("file is cut to %d of %d bytes", size, p.count*pageSize)
	}
	return p, err
}

// readMetas returns the later commit of the two meta pages, and how many are valid.
func readMetas(file io.ReaderAt) (best pages, valid int, err error) {
	for id := range int64(2) {
		var page [pageHeaderSize + metaSize]byte
		if _, readErr := file.ReadAt(page[:], id*pageSize); readErr != nil {
			err = fmt.Errorf("meta page %d: %w", id, readErr)
			continue
		}
		m := page[pageHeaderSize:]
		sum := fnv.New64a()
		_, _ = sum.Write(m[:metaSize-8])
		if native.Uint32(m) != boltMagic || native.Uint32(m[4:]) != boltVersion || native.Uint64(m[56:]) != sum.Sum64() {
			continue
		}
		if native.Uint32(m[8:]) != pageSize {
			return pages{}, 0, errors.New("it is a bbolt file, but not a shard")
		}
		if valid++; valid == 1 || native.Uint64(m[48:]) > best.txid {
			best = pages{file, native.Uint64(m[16:]), native.Uint64(m[32:]), native.Uint64(m[40:]), native.Uint64(m[48:])}
		}
	}
	return best, valid, err
}

// A page is the start of a bbolt page.
type page struct {
	data  []byte
	id    uint64
	flags uint16
	count int
	span  uint64 // in pages
}

func (p *pages) read(id uint64) (page, error) {
	if id < 2 || id >= p.count {
		return page{}, fmt.Errorf("page %d is outside the file", id)
	}
	data := make([]byte, pageSize)
	if _, err := p.file.ReadAt(data, int64(id)*pageSize); err != nil {
		return page{}, fmt.Errorf("page %d: %w", id, err)
	}
	pg := page{data, id, native.Uint16(data[8:]), int(native.Uint16(data[10:])), 1 + uint64(native.Uint32(data[12:]))}
	if native.Uint64(data) != id || id+pg.span > p.count {
		return pg, pg.damaged()
	}
	return pg, nil
}

func (pg *page) damaged() error { return fmt.Errorf("page %d is damaged", pg.id) }

// extend reads on until pg has its first size bytes.
func (p *pages) extend(pg *page, size uint64) error {
	if size > pg.span*pageSize {
		return pg.damaged()
	}
	if size > uint64(len(pg.data)) {
		pg.data = make([]byte, size)
		if _, err := p.file.ReadAt(pg.data, int64(pg.id)*pageSize); err != nil {
			return fmt.Errorf("page %d: %w", pg.id, err)
		}
	}
	return nil
}

// readFreelist visits the free pages, and returns the checksum of their list if
// that is well formed.
func (p *pages) readFreelist(visit func(id uint64)) (uint32, error) {
	pg, err := p.read(p.freelist)
	if err != nil {
		return 0, err
	}
	from, count := uint64(pageHeaderSize), uint64(pg.count)
	if count == 0xffff { // the true count comes first
		from, count = from+8, native.Uint64(pg.data[from:])
	}
	if pg.flags != freelistPage || count > p.count {
		return 0, pg.damaged()
	}
	end := from + 8*count
	if err := p.extend(&pg, end); err != nil {
		return 0, err
	}
	for last := uint64(1); from < end; from += 8 {
		id := native.Uint64(pg.data[from:])
		if id <= last || id >= p.count {
			return 0, pg.damaged()
		}
		last = id
		visit(id)
	}
	return crc32.Checksum(pg.data[:end], castagnoli), nil
}

// readNode reads a branch or a leaf, and checks that its elements fill it in
// order, as bbolt writes them.
func (p *pages) readNode(id uint64) (page, error) {
	pg, err := p.read(id)
	if err != nil {
		return pg, err
	}
	end := uint64(pageHeaderSize + pg.count*elementSize)
	if pg.flags != branchPage && pg.flags != leafPage || pg.count == 0 || end > pageSize {
		return pg, pg.damaged()
	}
	for i := range pg.count {
		at := pageHeaderSize + i*elementSize
		e, value := pg.data[at:], uint64(0)
		if pg.flags == leafPage {
			e, value = e[4:], uint64(native.Uint32(e[12:]))
		}
		if uint64(at)+uint64(native.Uint32(e)) != end {
			return pg, pg.damaged()
		}
		end += uint64(native.Uint32(e[4:])) + value
	}
	if (end+pageSize-1)/pageSize != pg.span {
		return pg, pg.damaged()
	}
	if pg.flags == branchPage {
		err = p.extend(&pg, end)
	}
	return pg, err
}

// child returns element i of a branch.
func (pg *page) child(i int) (key []byte, id uint64) {
	e := pg.data[pageHeaderSize+i*elementSize:]
	return e[native.Uint32(e):][:native.Uint32(e[4:])], native.Uint64(e[8:])
}

// A reach says which pages of a tree to check.
type reach struct {
	branches, leaves bool     // all of them
	paths            [][]byte // those on the way to these ascending keys, and their siblings
}

// checkTree checks pages of the tree under root; 0 is a bucket with no pages
// of its own.
func (p *pages) checkTree(root uint64, r reach) error {
	if root == 0 {
		return nil
	}
	height := 0
	for id := root; ; height++ {
		pg, err := p.readNode(id)
		if err != nil {
			return err
		}
		if pg.flags == leafPage {
			break
		}
		if height == maxHeight {
			return pg.damaged()
		}
		_, id = pg.child(0)
	}
	return p.checkNode(root, height, r, map[uint64]bool{root: true})
}

func (p *pages) checkNode(id uint64, height int, r reach, seen map[uint64]bool) error {
	pg, err := p.readNode(id)
	if err == nil && (pg.flags == leafPage) != (height == 0) {
		err = pg.damaged()
	}
	if err != nil || height == 0 {
		return err
	}
	// from[i] is the first path that leads through child i or a later one.
	from := make([]int, pg.count+1)
	for i := 1; i < pg.count; i++ {
		key, _ := pg.child(i)
		from[i] = max(from[i-1], sort.Search(len(r.paths), func(j int) bool { return bytes.Compare(r.paths[j], key) >= 0 }))
	}
	from[pg.count] = len(r.paths)
	for i := range pg.count {
		_, child := pg.child(i)
		if child < 2 || child >= p.count || seen[child] {
			return pg.damaged()
		}
		seen[child] = true
		if r.leaves || r.branches && height > 1 || from[max(i-1, 0)] < from[min(i+2, pg.count)] {
			if err := p.checkNode(child, height-1, reach{r.branches, r.leaves, r.paths[from[i]:from[i+1]]}, seen); err != nil {
				return err
			}
		}
	}
	return nil
}
