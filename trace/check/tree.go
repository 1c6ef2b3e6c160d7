package check

import (
	"bytes"
	"iter"
	"math/rand/v2"
)

// A tree finds the spans that overlap another. It is a treap ordered by lo, in
// which each node knows the greatest hi beneath it. Nodes wait in a list until
// a search needs them, so a tree that is never searched costs next to nothing.
type tree[T any] struct {
	root    *node[T]
	pending []*node[T]
	serial  uint64
}

// A node is embedded in its value, and is in at most one tree.
type node[T any] struct {
	span
	value       T
	slot        int    // in pending, while serial is 0
	serial      uint64 // orders equal spans
	priority    uint32
	reach       []byte // the greatest hi in this subtree
	left, right *node[T]
}

func (t *tree[T]) insert(n *node[T], s span, value T) {
	*n = node[T]{span: s, value: value, slot: len(t.pending)}
	t.pending = append(t.pending, n)
}

func (t *tree[T]) remove(n *node[T]) {
	if n.serial != 0 {
		t.root = t.root.without(n)
	} else {
		end := len(t.pending) - 1
		last := t.pending[end]
		t.pending[n.slot], last.slot = last, n.slot
		t.pending[end], t.pending = nil, t.pending[:end]
	}
	*n = node[T]{}
}

// overlapping yields the values whose spans overlap s, in ascending order of lo.
func (t *tree[T]) overlapping(s span) iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, n := range t.pending {
			t.serial++
			n.serial, n.priority, n.reach = t.serial, rand.Uint32(), n.hi
			t.root = t.root.with(n)
		}
		clear(t.pending)
		t.pending = t.pending[:0]
		t.root.visit(s, yield)
	}
}

func (n *node[T]) before(o *node[T]) bool {
	order := bytes.Compare(n.lo, o.lo)
	return order < 0 || order == 0 && n.serial < o.serial
}

// mend recomputes reach from the children.
func (n *node[T]) mend() *node[T] {
	n.reach = n.hi
	if n.right != nil && beyond(n.right.reach, n.reach) {
		n.reach = n.right.reach
	}
	if n.left != nil && beyond(n.left.reach, n.reach) {
		n.reach = n.left.reach
	}
	return n
}

func (n *node[T]) with(x *node[T]) *node[T] {
	switch {
	case n == nil:
		return x
	case x.priority > n.priority:
		x.left, x.right = n.split(x)
		return x.mend()
	case x.before(n):
		n.left = n.left.with(x)
	default:
		n.right = n.right.with(x)
	}
	if beyond(x.hi, n.reach) {
		n.reach = x.hi
	}
	return n
}

// split divides the subtree into the nodes before x and the rest.
func (n *node[T]) split(x *node[T]) (left, right *node[T]) {
	switch {
	case n == nil:
		return nil, nil
	case n.before(x):
		n.right, right = n.right.split(x)
		return n.mend(), right
	}
	left, n.left = n.left.split(x)
	return left, n.mend()
}

func (n *node[T]) without(x *node[T]) *node[T] {
	switch {
	case n == x:
		return n.left.join(n.right)
	case x.before(n):
		n.left = n.left.without(x)
	default:
		n.right = n.right.without(x)
	}
	if beyond(n.reach, x.hi) {
		return n
	}
	return n.mend()
}

// join merges the subtree with one whose nodes all come later.
func (n *node[T]) join(right *node[T]) *node[T] {
	switch {
	case n == nil:
		return right
	case right == nil:
		return n
	case n.priority > right.priority:
		n.right = n.right.join(right)
		return n.mend()
	}
	right.left = n.join(right.left)
	return right.mend()
}

// visit returns false once the search is over.
func (n *node[T]) visit(s span, yield func(T) bool) bool {
	for ; n != nil && below(s.lo, n.reach); n = n.right {
		if !n.left.visit(s, yield) || !below(n.lo, s.hi) {
			return false
		}
		if below(s.lo, n.hi) && !yield(n.value) {
			return false
		}
	}
	return true
}
