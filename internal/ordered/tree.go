// Package ordered holds the in-memory ordered containers. It is the only user
// of google/btree, which is archived.
package ordered

import "github.com/google/btree"

// A Tree is an ordered set. One goroutine may change it while others read its
// clones.
type Tree[T any] struct{ tree *btree.BTreeG[T] }

// NewTree returns an empty tree with up to 2*degree items in a node.
func NewTree[T any](degree int, less func(a, b T) bool) Tree[T] {
	return Tree[T]{btree.NewG(degree, less)}
}

// Put adds item, replacing an equal one.
func (t Tree[T]) Put(item T) { t.tree.ReplaceOrInsert(item) }

// Clone returns a copy in constant time. It counts as a change to t.
func (t Tree[T]) Clone() Tree[T] { return Tree[T]{t.tree.Clone()} }

// Ascend visits the items from the first that is not below from.
func (t Tree[T]) Ascend(from T, visit func(T) bool) { t.tree.AscendGreaterOrEqual(from, visit) }

// Descend visits the items from the last that is not above from.
func (t Tree[T]) Descend(from T, visit func(T) bool) { t.tree.DescendLessOrEqual(from, visit) }

// DescendAll visits the items from the last.
func (t Tree[T]) DescendAll(visit func(T) bool) { t.tree.Descend(visit) }
