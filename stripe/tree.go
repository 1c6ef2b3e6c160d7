package stripe

import (
	"bytes"
	"errors"
	"fmt"
	"sort"
)

// maxHeight is above that of any tree, since a branch has two children or more.
const maxHeight = 40

// A tree is a bbolt bucket in a mapped file, where any access can fault. Whatever
// its pages hold, it reads nothing outside the file and every walk ends.
type tree struct {
	file   []byte
	free   pageSet // they keep their old contents, which would verify
	root   uint64
	inline page // the only page, if root is 0
}

// node returns a branch or a leaf that is in use, or nil.
func (t *tree) node(id uint64) page {
	count := uint64(len(t.file) / pageSize)
	if id < 2 || id >= count || t.free.has(id) {
		return nil
	}
	p := page(t.file[id*pageSize:])
	if !p.is(id, count) || !p.isNode() {
		return nil
	}
	return p[:p.span()*pageSize]
}

// bucket returns a bucket of the root tree t.
func (t *tree) bucket(name []byte) (tree, error) {
	key, value, err := (&treeCursor{tree: t}).seek(name)
	if err != nil {
		return tree{}, err
	}
	if !bytes.Equal(key, name) || len(value) < bucketHeaderSize {
		return tree{}, fmt.Errorf("it has no bucket %q", name)
	}
	b := tree{file: t.file, free: t.free, root: native.Uint64(value)}
	if b.root == 0 {
		p := page(value[bucketHeaderSize:])
		if len(p) < pageHeaderSize || !p.isNode() || !p.isLeaf() || p.packedSize() != uint64(len(p)) {
			return tree{}, fmt.Errorf("its bucket %q is damaged", name)
		}
		b.inline = p
	}
	return b, nil
}

// A treeCursor moves over a tree's entries. A move returns the entry that it
// reaches, with a nil key if there is none, and then only seek may follow.
type treeCursor struct {
	*tree
	path []place // from the root to a leaf
}

type place struct {
	page      page
	at, count int
}

// push steps down into page id.
func (c *treeCursor) push(id uint64) (*place, error) {
	p := c.inline
	if p == nil {
		p = c.node(id)
	}
	if p == nil || len(c.path) == maxHeight {
		return nil, badPage(id)
	}
	c.path = append(c.path, place{page: p, count: p.count()})
	return &c.path[len(c.path)-1], nil
}

// seek moves to the first entry whose key is not below target.
func (c *treeCursor) seek(target []byte) (key, value []byte, err error) {
	c.path = c.path[:0]
	for id := c.root; ; {
		top, err := c.push(id)
		if err != nil {
			return nil, nil, err
		}
		lo, hi, leaf := 0, top.count, top.page.isLeaf()
		for lo < hi {
			mid := (lo + hi) / 2
			key, _ := top.page.element(mid)
			if order := bytes.Compare(key, target); order < 0 || order == 0 && !leaf {
				lo = mid + 1
			} else {
				hi = mid
			}
		}
		if top.at = lo - 1; leaf {
			return c.move(1)
		}
		top.at = max(top.at, 0)
		id = top.page.child(top.at)
	}
}

// move goes to the next entry, or with a step of -1 to the one before.
func (c *treeCursor) move(step int) (key, value []byte, err error) {
	top := &c.path[len(c.path)-1]
	for top.at += step; top.at < 0 || top.at >= top.count; top.at += step {
		if len(c.path) == 1 {
			return nil, nil, nil
		}
		c.path = c.path[:len(c.path)-1]
		top = &c.path[len(c.path)-1]
	}
	for !top.page.isLeaf() {
		if top, err = c.push(top.page.child(top.at)); err != nil {
			return nil, nil, err
		}
		if step < 0 {
			top.at = top.count - 1
		}
	}
	key, value = top.page.element(top.at)
	return key, value, nil
}

// A reach says which pages of a tree to check.
type reach struct {
	branches, leaves bool     // all of them
	paths            [][]byte // those that a write to these ascending keys may touch
}

// An inspection checks that pages are as bbolt wrote them, which is more than a
// read needs: under a wrong key, a write would leave two versions of a block.
type inspection struct {
	*tree
	reach
	flags uint32 // of every leaf element
	seen  pageSet
}

func (t *tree) check(r reach, flags uint32) error {
	in := &inspection{t, r, flags, newPageSet(uint64(len(t.file) / pageSize))}
	if t.inline != nil {
		if !in.ordered(t.inline, nil, nil) {
			return errors.New("a bucket in its root page is damaged")
		}
		return nil
	}
	c := treeCursor{tree: t}
	if _, _, err := c.seek(nil); err != nil {
		return err
	}
	if !in.claim(t.root) {
		return badPage(t.root)
	}
	return in.checkNode(t.root, len(c.path)-1, nil, nil, r.paths)
}

// claim reports whether page id is in use, and by nothing else.
func (in *inspection) claim(id uint64) bool {
	ok := id >= 2 && id < uint64(len(in.file)/pageSize) && !in.free.has(id) && !in.seen.has(id)
	in.seen.add(id)
	return ok
}

// ordered reports whether p's keys ascend from first to below end; either may be nil.
func (in *inspection) ordered(p page, first, end []byte) bool {
	var last []byte
	for i := range p.count() {
		key, _ := p.element(i)
		if i == 0 && first != nil && !bytes.Equal(key, first) || bytes.Compare(last, key) >= 0 ||
			p.isLeaf() && native.Uint32(p[pageHeaderSize+i*elementSize:]) != in.flags {
			return false
		}
		last = key
	}
	return end == nil || bytes.Compare(last, end) < 0
}

func (in *inspection) checkNode(id uint64, height int, first, end []byte, paths [][]byte) error {
	p := in.node(id)
	if p == nil || p.isLeaf() != (height == 0) || !p.isPacked() || !in.ordered(p, first, end) {
		return badPage(id)
	}
	for overflow := id + 1; overflow < id+p.span(); overflow++ {
		if !in.claim(overflow) {
			return badPage(overflow)
		}
	}
	if height == 0 {
		return nil
	}
	// from[i] is the first path that leads through child i or a later one.
	n := p.count()
	from, starts := make([]int, n+1), make([][]byte, n+1)
	for i := range n {
		starts[i], _ = p.element(i)
		from[i] = sort.Search(len(paths), func(j int) bool { return i == 0 || bytes.Compare(paths[j], starts[i]) >= 0 })
	}
	from[n], starts[n] = len(paths), end
	for i := range n {
		if !in.claim(p.child(i)) {
			return badPage(id)
		}
		// A node that shrinks is merged with the one beside it, under any parent.
		beside := from[max(i-1, 0)] < from[min(i+2, n)] || len(paths) == 0 && len(in.paths) > 0 && (i == 0 || i == n-1)
		if in.leaves || in.branches && height > 1 || beside {
			if err := in.checkNode(p.child(i), height-1, starts[i], starts[i+1], paths[from[i]:from[i+1]]); err != nil {
				return err
			}
		}
	}
	return nil
}
