package ordered

import (
	"cmp"
	"encoding/binary"
)

// An Item stands for a key that is stored elsewhere. It holds the key's first
// twenty bytes, which settle most comparisons without a visit to that memory,
// and no pointer for the garbage collector to follow.
type Item struct {
	a, b uint64
	c    uint32
	Ref  uint32 // where the owner of the item keeps the key
}

// NewItem abbreviates key.
func NewItem(key []byte, ref uint32) Item {
	var head [20]byte
	copy(head[:], key)
	return Item{
		a:   binary.BigEndian.Uint64(head[0:]),
		b:   binary.BigEndian.Uint64(head[8:]),
		c:   binary.BigEndian.Uint32(head[16:]),
		Ref: ref,
	}
}

// Compare orders two items as their keys, or returns 0 if only the keys can tell.
func (x Item) Compare(y Item) int {
	switch {
	case x.a != y.a:
		return cmp.Compare(x.a, y.a)
	case x.b != y.b:
		return cmp.Compare(x.b, y.b)
	}
	return cmp.Compare(x.c, y.c)
}

// Less is a Compare that is inlined, and settles most cases.
func (x Item) Less(y Item) (less, sure bool) {
	if x.a != y.a {
		return x.a < y.a, true
	}
	return x.b < y.b, x.b != y.b
}
