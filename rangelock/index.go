package rangelock

import (
	"bytes"
	"hash/maphash"
	"math/bits"
	"slices"

	"github.com/boltwork/boltwork/trace"
)

const (
	minBuckets = 16
	idBlock    = 1 << 16 // sublock ids that a table takes at a time
	valueRoom  = 16      // spare bytes in a new key's buffer, so that a small value needs no other
)

// An index finds a table's sublocks by exact extent and by overlap.
type index struct {
	buckets []bucket // a chained hash table; the length is a power of two
	count   int

	// claims is indexed by Shared and Exclusive. Keeping them apart spares a
	// reader from walking over other readers.
	claims [Exclusive + 1]claims
}

type bucket struct {
	head   *sublock
	filter uint32 // the marks of the chain, so that a miss seldom has to walk it
	ghost  uint32 // the hash of the last extent here that the cache turned away; inverted if twice
}

func mark(hash uint32) uint32 { return 1 << (hash >> 27) }

// unlink removes s from the chain that starts at *link, and returns the marks
// of what remains. It reads nothing beyond s.
func unlink(link **sublock, s *sublock) uint32 {
	u := *link
	if u == s {
		*link = s.chain
		return s.chainMarks
	}
	u.chainMarks = unlink(&u.chain, s)
	return u.chainMarks | mark(u.hash)
}

// claims are the sublocks that have one claim.
type claims struct {
	ranges tree
	keys   tree

	// unsorted are the keys that no range request has yet needed in the tree.
	// A table that sees only keys never builds one.
	unsorted []*sublock
}

func (x *index) bucket(hash uint32) *bucket { return &x.buckets[hash&uint32(len(x.buckets)-1)] }

// all yields every sublock. None may be added or removed meanwhile.
func (x *index) all(yield func(*sublock) bool) {
	for _, b := range x.buckets {
		for s := b.head; s != nil; s = s.chain {
			if !yield(s) {
				return
			}
		}
	}
}

// findOrCreate returns the sublock with exactly p's extent.
func (t *table) findOrCreate(p *piece) *sublock {
	sum := maphash.Bytes(t.m.seed, p.Start)
	if p.shape != oneKey {
		sum = bits.RotateLeft64(sum, 17) ^ maphash.Bytes(t.m.seed, p.End)
	}
	hash := uint32(sum)
	b := t.bucket(hash)
	if b.filter&mark(hash) == 0 {
		return t.create(p, hash)
	}
	for s := b.head; s != nil; s = s.chain {
		if s.hash == hash && s.shape == p.shape && bytes.Equal(s.buf[:s.startLen], p.Start) &&
			(s.shape != bounded || bytes.Equal(s.buf[s.startLen:s.extentLen], p.End)) {
			return s
		}
	}
	return t.create(p, hash)
}

func (t *table) create(p *piece, hash uint32) *sublock {
	if t.nextID%idBlock == 0 {
		t.nextID = t.m.lockID.Add(idBlock)
	}
	s := t.m.sublocks.Get().(*sublock)
	s.id, s.hash, s.shape = t.nextID, hash, p.shape
	t.nextID++
	if p.shape == oneKey {
		s.buf = append(append(slices.Grow(s.buf, len(p.Start)+1+valueRoom), p.Start...), 0)
	} else {
		s.buf = append(append(slices.Grow(s.buf, len(p.Start)+len(p.End)), p.Start...), p.End...)
	}
	s.startLen, s.extentLen = len(p.Start), len(s.buf)
	t.insert(s)
	if t.m.tracer.On() {
		t.emit(s, s.withExtent(trace.Event{Kind: trace.Create}))
	}
	return s
}

// insert adds s to the hash table.
func (x *index) insert(s *sublock) {
	if x.count++; x.count > len(x.buckets) {
		x.rehash(2 * len(x.buckets))
	}
	x.link(s)
}

func (x *index) link(s *sublock) {
	b := x.bucket(s.hash)
	s.chain, s.chainMarks = b.head, b.filter
	b.head, b.filter = s, b.filter|mark(s.hash)
}

// remove takes s out of the hash table and every tree.
func (t *table) remove(s *sublock) {
	t.file(s, Null)
	t.forget(s)
	b := t.bucket(s.hash)
	b.filter = unlink(&b.head, s)
	if t.count--; t.count < len(t.buckets)/16 && len(t.buckets) > 64*minBuckets {
		t.rehash(len(t.buckets) / 4)
	}
}

func (x *index) rehash(size int) {
	old := x.buckets
	x.buckets = make([]bucket, size)
	for _, b := range old {
		for s := b.head; s != nil; {
			next := s.chain
			x.link(s)
			s = next
		}
	}
}

// refile brings the index up to date with the claim of s.
func (t *table) refile(s *sublock) {
	if claim := s.claim(); claim != s.filed {
		t.file(s, claim)
	}
}

func (t *table) file(s *sublock, claim Mode) {
	switch from := &t.claims[s.filed]; {
	case s.filed == Null:
	case s.shape != oneKey:
		t.m.unplant(&from.ranges, &s.node)
	case s.node != nil:
		t.m.unplant(&from.keys, &s.node)
	default:
		n := len(from.unsorted) - 1
		last := from.unsorted[n]
		from.unsorted[s.position], last.position = last, s.position
		from.unsorted[n] = nil
		if from.unsorted = from.unsorted[:n]; n == 0 {
			from.unsorted = emptied(from.unsorted)
		}
	}
	s.filed = claim
	switch to := &t.claims[claim]; {
	case claim == Null:
	case s.shape != oneKey:
		s.node = t.m.plant(&to.ranges, s)
	default:
		s.position = int32(len(to.unsorted))
		to.unsorted = append(to.unsorted, s)
	}
}

// rivals yields s, and then each other sublock that overlaps it and has a claim
// that conflicts with mode, those that claim Exclusive first. No claim may
// change meanwhile, but calls may nest: a tree of keys is completed before it is
// first walked.
func (t *table) rivals(s *sublock, mode Mode, yield func(*sublock) bool) {
	if !yield(s) {
		return
	}
	other := func(u *sublock) bool { return u == s || yield(u) }
	for claim := Exclusive; claim.conflicts(mode); claim-- {
		c := &t.claims[claim]
		if c.ranges.root != nil && !c.ranges.root.overlapping(s.extent(), other) {
			return
		}
		if s.shape == oneKey {
			continue
		}
		for len(c.unsorted) > 0 {
			t.sortKeys(c)
		}
		if !c.keys.root.overlapping(s.extent(), other) {
			return
		}
	}
}

// sortKeys moves a lot of keys into the tree.
func (t *table) sortKeys(c *claims) {
	rest := max(len(c.unsorted)-lotSize, 0)
	lot := c.unsorted[rest:]
	for _, s := range lot {
		s.node = t.m.plant(&c.keys, s)
	}
	clear(lot)
	if c.unsorted = c.unsorted[:rest]; rest == 0 {
		c.unsorted = emptied(c.unsorted)
	}
}

// sortAhead sorts one lot, and says so, if a range request in mode would otherwise
// have to sort many.
func (t *table) sortAhead(mode Mode) bool {
	for claim := Exclusive; claim.conflicts(mode); claim-- {
		if c := &t.claims[claim]; len(c.unsorted) > lotSize {
			t.sortKeys(c)
			return true
		}
	}
	return false
}
