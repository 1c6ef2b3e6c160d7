package rangelock

import (
	"bytes"
	"math/rand/v2"

	"github.com/boltwork/boltwork/keys"
)

// A tree is an interval tree of sublocks: a treap ordered by Start, in which
// each node knows which node below it ends last. Parent links let a node be
// removed without a search.
type tree struct {
	root *node
	size int
}

type node struct {
	Range               // the sublock's extent, in the sublock's memory
	left, right, parent *node
	last                *node // the node of this subtree with the greatest End
	sub                 *sublock
	priority            uint32 // at least that of its children
}

// plant adds s to t and returns its node.
func (m *Manager) plant(t *tree, s *sublock) *node {
	n := m.nodes.Get().(*node)
	n.Range, n.sub = s.extent(), s
	t.insert(n)
	return n
}

// unplant removes *n from t and sets it to nil.
func (m *Manager) unplant(t *tree, n **node) {
	t.remove(*n)
	**n = node{}
	m.nodes.Put(*n)
	*n = nil
}

// overlapping yields the sublocks under n that overlap r, in order of Start. It
// reports whether yield always returned true.
func (n *node) overlapping(r Range, yield func(*sublock) bool) bool {
	if n == nil || !keys.Below(r.Start, n.last.End) {
		return true
	}
	for n != nil {
		if !keys.Below(n.Start, r.End) {
			n = n.left
			continue
		}
		if !n.left.overlapping(r, yield) || keys.Below(r.Start, n.End) && !yield(n.sub) {
			return false
		}
		n = n.right
	}
	return true
}

func (t *tree) insert(n *node) {
	n.last, n.priority = n, rand.Uint32()
	t.size++
	link := &t.root
	for *link != nil {
		if n.parent = *link; bytes.Compare(n.Start, n.parent.Start) < 0 {
			link = &n.parent.left
		} else {
			link = &n.parent.right
		}
	}
	*link = n
	for p := n.parent; p != nil && n.endsAfter(p.last); p = p.parent {
		p.last = n
	}
	for n.parent != nil && n.priority > n.parent.priority {
		t.lift(n)
	}
}

func (t *tree) remove(n *node) {
	for n.left != nil && n.right != nil {
		if n.left.priority > n.right.priority {
			t.lift(n.left)
		} else {
			t.lift(n.right)
		}
	}
	child := n.left
	if child == nil {
		child = n.right
	}
	t.replace(n, child)
	t.size--
	for p := n.parent; p != nil && p.last == n; p = p.parent {
		p.findLast()
	}
}

// lift rotates n above its parent.
func (t *tree) lift(n *node) {
	p := n.parent
	t.replace(p, n)
	inner := n.left
	if p.left == n {
		inner = n.right
		p.left, n.right = inner, p
	} else {
		p.right, n.left = inner, p
	}
	if inner != nil {
		inner.parent = p
	}
	p.parent, n.last = n, p.last
	p.findLast()
}

// replace hangs n, which may be nil, where old hangs.
func (t *tree) replace(old, n *node) {
	switch p := old.parent; {
	case p == nil:
		t.root = n
	case p.left == old:
		p.left = n
	default:
		p.right = n
	}
	if n != nil {
		n.parent = old.parent
	}
}

func (n *node) findLast() {
	n.last = n
	for _, child := range [...]*node{n.left, n.right} {
		if child != nil && child.last.endsAfter(n.last) {
			n.last = child.last
		}
	}
}

// endsAfter is a total order, so the ancestors of which a node is the last form
// an unbroken line above it.
func (n *node) endsAfter(other *node) bool {
	c := keys.CompareEnds(n.End, other.End)
	return c > 0 || c == 0 && n.sub.id > other.sub.id
}
