package memtable

import (
	"bytes"
	"hash/maphash"
	"math/bits"
	"sync/atomic"
)

var seed = maphash.MakeSeed()

func hashOf(key []byte) uint32 { return uint32(maphash.Bytes(seed, key)) }

// A hashIndex finds a key's first node. It is open-addressed; a slot is a hash
// above a ref, and is set once. Growth publishes a new array.
type hashIndex struct {
	slots    atomic.Pointer[[]atomic.Uint64]
	expected int // keys
}

func (h *hashIndex) find(a *arena, hash uint32, key []byte) (ref, *node) {
	p := h.slots.Load()
	if p == nil {
		return 0, nil
	}
	slots := *p
	for i := hash; ; i++ {
		slot := slots[i&uint32(len(slots)-1)].Load()
		if slot == 0 {
			return 0, nil
		}
		if uint32(slot>>32) == hash {
			if n, k := a.node(ref(slot)); bytes.Equal(k, key) {
				return ref(slot), n
			}
		}
	}
}

// insert adds a key, which makes count of them.
func (h *hashIndex) insert(hash uint32, at ref, count int) {
	p := h.slots.Load()
	if p == nil || count > len(*p)/8*5 {
		slots := make([]atomic.Uint64, 1<<bits.Len(uint(max(2*count, h.expected/5*8, 31))))
		if p != nil {
			for i := range *p {
				if slot := (*p)[i].Load(); slot != 0 {
					place(slots, slot)
				}
			}
		}
		p = &slots
		h.slots.Store(p)
	}
	place(*p, uint64(hash)<<32|uint64(at))
}

func place(slots []atomic.Uint64, slot uint64) {
	i, mask := uint32(slot>>32), uint32(len(slots)-1)
	for slots[i&mask].Load() != 0 {
		i++
	}
	slots[i&mask].Store(slot)
}
