package stripe

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"io"
)

// bbolt trusts its pages: a branch that points to itself overflows the stack,
// which no recover survives, and a wrong length or freelist makes a write destroy
// good data. So bbolt writes the files, and this package reads its format,
// version 2, and checks each page before bbolt acts on it. Numbers are in the
// machine's byte order.
//
//	page      id (8) | flags (2) | count (2) | overflow (4) | elements | their keys and values
//	branch    position (4) | key length (4) | child (8)
//	leaf      flags (4) | position (4) | key length (4) | value length (4)
//	bucket    root (8) | sequence (8) | a leaf page, if root is 0
//	meta      magic (4) | version (4) | page size (4) | flags (4) | root (8) | sequence (8)
//	          | freelist (8) | pages (8) | txid (8) | FNV-1a (8)
const (
	pageSize         = 8 << 10
	pageHeaderSize   = 16
	elementSize      = 16
	maxElements      = (pageSize - pageHeaderSize) / elementSize
	bucketHeaderSize = 16
	metaSize         = 64
	metaTxid         = 48 // its offset
	boltMagic        = 0xED0CDAED
	boltVersion      = 2

	branchPage   = 0x01
	leafPage     = 0x02
	freelistPage = 0x10

	bucketElement = 0x01
)

var native = binary.NativeEndian

func badPage(id uint64) error { return fmt.Errorf("page %d is damaged", id) }

// A state is a bbolt file as of one commit.
type state struct {
	root, freelist, count, txid uint64

	free        pageSet
	freelistSum uint32
}

// A pageSet has a bit for each page of a file.
type pageSet []uint64

func newPageSet(count uint64) pageSet { return make(pageSet, count/64+1) }

func (s pageSet) has(id uint64) bool { return id/64 < uint64(len(s)) && s[id/64]&(1<<(id%64)) != 0 }

func (s pageSet) add(id uint64) {
	if id/64 < uint64(len(s)) {
		s[id/64] |= 1 << (id % 64)
	}
}

// readState picks the commit that bbolt would, and checks all that bbolt reads
// when it opens the file.
func readState(file io.ReaderAt, size int64) (state, error) {
	s, valid, err := readMetas(file)
	switch {
	case size < 2*pageSize:
		err = fmt.Errorf("file is cut to %d bytes", size)
	case err != nil:
	case valid == 0:
		err = errors.New("both meta pages are damaged")
	case s.count > uint64(size/pageSize):
		err = fmt.Errorf("file is cut to %d of %d bytes", size, s.count*pageSize)
	default:
		err = s.readFreelist(&window{file: file, size: size})
	}
	return s, err
}

// readMetas returns the later commit of the two meta pages, and how many are valid.
func readMetas(file io.ReaderAt) (best state, valid int, err error) {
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
			return state{}, 0, errors.New("it is a bbolt file, but not a shard")
		}
		txid := native.Uint64(m[metaTxid:])
		if valid++; valid == 1 || txid > best.txid {
			best = state{root: native.Uint64(m[16:]), freelist: native.Uint64(m[32:]), count: native.Uint64(m[40:]), txid: txid}
		}
	}
	return best, valid, err
}

// readFreelist sets s.free and s.freelistSum, if the list is well formed.
func (s *state) readFreelist(in *window) error {
	bad := fmt.Errorf("its freelist, page %d, is damaged", s.freelist)
	pages := min(s.count, in.pageCount())
	pg := in.page(s.freelist)
	if pg == nil || !pg.is(s.freelist, pages) || pg.flags() != freelistPage {
		return bad
	}
	from, count := uint64(pageHeaderSize), uint64(pg.count())
	if count == 0xffff { // the true count comes first
		from, count = from+8, native.Uint64(pg[from:])
	}
	if count > (pg.span()*pageSize-from)/8 {
		return bad
	}
	list := in.at(int64(s.freelist)*pageSize, int64(from+8*count))
	if list == nil {
		return bad
	}
	free := newPageSet(pages)
	for last := uint64(1); from < uint64(len(list)); from += 8 {
		id := native.Uint64(list[from:])
		if id <= last || id >= s.count || id-s.freelist < pg.span() {
			return bad
		}
		last = id
		free.add(id)
	}
	s.free, s.freelistSum = free, crc32.Checksum(list, castagnoli)
	return nil
}

// A page is at least the header of a bbolt page.
type page []byte

func (p page) id() uint64    { return native.Uint64(p) }
func (p page) flags() uint16 { return native.Uint16(p[8:]) }
func (p page) count() int    { return int(native.Uint16(p[10:])) }
func (p page) span() uint64  { return 1 + uint64(native.Uint32(p[12:])) }
func (p page) isLeaf() bool  { return p.flags() == leafPage }

// is reports whether p says that it is page id, and fits a file of count pages.
func (p page) is(id, count uint64) bool { return p.id() == id && id < count && p.span() <= count-id }

// isNode reports whether p is a branch or a leaf whose elements may be read.
func (p page) isNode() bool {
	n := p.count()
	return (p.isLeaf() || p.flags() == branchPage) && n > 0 && n <= maxElements && pageHeaderSize+n*elementSize <= len(p)
}

// extent returns where in a node the key of element i begins, and the lengths
// of that key and of the value that follows it.
func (p page) extent(i int) (at, key, value uint64) {
	at = uint64(pageHeaderSize + i*elementSize)
	e := (*[elementSize]byte)(p[at:])
	if p.isLeaf() {
		return at + uint64(native.Uint32(e[4:])), uint64(native.Uint32(e[8:])), uint64(native.Uint32(e[12:]))
	}
	return at + uint64(native.Uint32(e[:])), uint64(native.Uint32(e[4:])), 0
}

// element returns the key and the value of element i, or nil if they are not in p.
func (p page) element(i int) (key, value []byte) {
	at, k, v := p.extent(i)
	if at+k+v > uint64(len(p)) {
		return nil, nil
	}
	return p[at : at+k : at+k], p[at+k : at+k+v : at+k+v]
}

// child returns the page that element i of a branch points to.
func (p page) child(i int) uint64 { return native.Uint64(p[pageHeaderSize+i*elementSize+8:]) }

// packedSize returns the bytes that a node uses, or 0 unless its elements fill
// it in order, as bbolt writes them.
func (p page) packedSize() uint64 {
	end := uint64(pageHeaderSize + p.count()*elementSize)
	for i := range p.count() {
		at, key, value := p.extent(i)
		if at != end || key == 0 {
			return 0
		}
		end += key + value
	}
	return end
}

func (p page) isPacked() bool { return (p.packedSize()+pageSize-1)/pageSize == p.span() }

// A window reads parts of a file that may be cut short or have bad sectors.
type window struct {
	file   io.ReaderAt
	size   int64
	offset int64 // of data
	data   []byte
}

func (w *window) pageCount() uint64 { return uint64((w.size + pageSize - 1) / pageSize) }

// at returns the n bytes at offset, or nil. They are never written over.
func (w *window) at(offset, n int64) []byte {
	if offset < 0 || n > w.size-offset || int64(int(n)) != n {
		return nil
	}
	if offset < w.offset || offset+n > w.offset+int64(len(w.data)) {
		data := make([]byte, max(n, pageSize))
		got, _ := w.file.ReadAt(data, offset) // what cannot be read is missing
		if w.offset, w.data = offset, data[:got]; int64(got) < n {
			return nil
		}
	}
	return w.data[offset-w.offset:][:n]
}

// page returns page id without its overflow, or nil.
func (w *window) page(id uint64) page {
	if id < 2 || id >= w.pageCount() {
		return nil
	}
	return w.at(int64(id)*pageSize, pageSize)
}
