package memtable

import (
	"encoding/binary"
	"sync/atomic"
	"unsafe"

	"github.com/boltwork/boltwork/internal/batch"
)

// A ref locates a node: a chunk's index, then an offset in units of alignment.
// Later nodes have greater refs, and 0 is none.
type ref uint32

const (
	alignment  = 8
	offsetBits = 14
	maxChunk   = alignment << offsetBits
	minChunk   = 1 << 10
	// A node larger than this has a chunk to itself. Each such node uses up at
	// most two chunk indexes, so a table has room for 4 GiB of them.
	maxShared = maxChunk / 4
)

// A node is one version of one key. It lies in the arena, followed by the key,
// the value and, if it has one, the expiry. Only newest changes once it is
// published.
type node struct {
	seq      uint64
	newest   atomic.Uint32 // in a key's first node: its latest version
	older    ref           // the version before this one
	jump     ref           // an older one: 2^level - 1 steps, or 1 at level 0
	before   ref           // the node written before this one, of any key
	valueLen uint32
	keyLen   uint16
	level    uint8
	flags    uint8
}

const nodeSize = int(unsafe.Sizeof(node{}))

const (
	flagDeleted = 1 << iota
	flagExpires
)

// An arena is append-only memory that holds no pointers.
type arena struct {
	chunks atomic.Pointer[[][]byte]
}

// spare is where an arena's next node goes.
type spare struct {
	free      []byte // the rest of the last chunk
	next      ref    // where free begins
	chunkSize int
}

// add copies a Put or a Delete into a new node, and returns its size too.
func (a *arena) add(op *batch.Op, s *spare) (ref, *node, int) {
	size := nodeSize + len(op.Key) + len(op.Value)
	if op.Number != 0 {
		size += 8
	}
	size = (size + alignment - 1) &^ (alignment - 1)
	at, mem := a.alloc(size, s)
	n := nodeAt(mem)
	n.keyLen, n.valueLen = uint16(len(op.Key)), uint32(len(op.Value))
	mem = mem[nodeSize:]
	mem = mem[copy(mem, op.Key):]
	mem = mem[copy(mem, op.Value):]
	if op.Kind == batch.Delete {
		n.flags = flagDeleted
	} else if op.Number != 0 {
		n.flags = flagExpires
		binary.LittleEndian.PutUint64(mem, uint64(op.Number))
	}
	return at, n, size
}

func (a *arena) alloc(size int, s *spare) (ref, []byte) {
	if size > maxShared {
		mem := make([]byte, size)
		at := a.addChunk(mem)
		s.next = a.addChunk(s.free) // under a new index, so that refs keep rising
		return at, mem
	}
	if size > len(s.free) {
		s.chunkSize = min(max(2*s.chunkSize, minChunk, size), maxChunk)
		s.free = make([]byte, s.chunkSize)
		s.next = a.addChunk(s.free)
	}
	at, mem := s.next, s.free[:size]
	s.next += ref(size / alignment)
	s.free = s.free[size:]
	return at, mem
}

func (a *arena) addChunk(mem []byte) ref {
	var chunks [][]byte
	if old := a.chunks.Load(); old != nil {
		chunks = *old
	} else {
		chunks = make([][]byte, 1, 4) // index 0 is unused, so that no ref is 0
	}
	chunks = append(chunks, mem)
	a.chunks.Store(&chunks)
	return ref(len(chunks)-1) << offsetBits
}

func (a *arena) memory(at ref) []byte {
	return (*a.chunks.Load())[at>>offsetBits][at&(1<<offsetBits-1)*alignment:]
}

// nodeAt is sound because mem is aligned and a node holds no pointers.
func nodeAt(mem []byte) *node { return (*node)(unsafe.Pointer(&mem[0])) }

// node returns the node at a ref, and its key.
func (a *arena) node(at ref) (*node, []byte) {
	mem := a.memory(at)
	n := nodeAt(mem)
	return n, mem[nodeSize : nodeSize+int(n.keyLen)]
}

func (a *arena) key(at ref) []byte {
	_, key := a.node(at)
	return key
}

func (a *arena) entry(at ref, e *Entry) {
	mem := a.memory(at)
	n := nodeAt(mem)
	mid := nodeSize + int(n.keyLen)
	end := mid + int(n.valueLen)
	e.Key, e.Value = mem[nodeSize:mid:mid], mem[mid:end:end]
	e.Seq, e.Deleted, e.Expiry = n.seq, n.flags&flagDeleted != 0, 0
	if n.flags&flagExpires != 0 {
		e.Expiry = int64(binary.LittleEndian.Uint64(mem[end:]))
	}
}

// link makes n, which lies at a ref, the version after older. The jumps form a
// skew-binary list, so an old snapshot finds its version of a hot key in
// logarithmic time. Versions that lie far apart are few, and are not worth the
// cache misses: the list starts afresh at them.
func (a *arena) link(n *node, at, older ref) {
	n.older, n.jump = older, older
	if at-older > 2<<offsetBits {
		return
	}
	n.level = 1
	if prev := nodeAt(a.memory(older)); prev.level > 0 {
		if far := nodeAt(a.memory(prev.jump)); far.level == prev.level {
			n.jump, n.level = far.jump, prev.level+1
		}
	}
}

// version returns the newest version as of seq of the key whose first node is
// given, or 0.
func (a *arena) version(first ref, seq uint64) ref {
	n := nodeAt(a.memory(first))
	if n.seq > seq {
		return 0
	}
	at := ref(n.newest.Load())
	for n = nodeAt(a.memory(at)); n.seq > seq; n = nodeAt(a.memory(at)) {
		if at = n.older; nodeAt(a.memory(n.jump)).seq > seq {
			at = n.jump
		}
	}
	return at
}
