package stripe

import (
	"slices"

	"github.com/boltwork/boltwork/keys"
)

const (
	// A block ends once its head has this size, or room for a few long keys.
	headTarget    = 1 << 10
	maxHeadTarget = 16 << 10
	// Large values go several to a block, so that the whole pages that bbolt
	// gives them are nearly full.
	largeTarget = 16 << 10
	// bbolt puts two entries or more in a leaf, and writes a leaf whole. So a block of
	// this size is followed by an empty one, lest it be written with its neighbour.
	hugeSize = 64 << 10
)

// An entry is a key and a value for bbolt.
type entry struct{ name, data []byte }

// A packer packs ascending records into blocks.
type packer struct {
	seed    uint32
	target  int // for a head
	summary *summary

	blocks []entry // finished, and not yet taken
	memory []byte  // holds them
	packed int     // their size

	start, lastKey []byte
	offsets        []uint16
	records, large []byte
}

// add appends r to the current block, after ending that if it is full.
func (p *packer) add(r *Record) {
	if len(p.offsets) > 0 && (len(p.records) >= min(max(p.target, 4*len(r.Key)), maxHeadTarget) || len(p.large) >= largeTarget) {
		p.finish(separator(p.lastKey, r.Key))
	}
	p.summary.count(r, 1)
	p.offsets = append(p.offsets, uint16(len(p.records)))
	flags := byte(0)
	if r.Expiry != 0 {
		flags |= flagExpires
	}
	if len(r.Value) > maxInlineValue {
		flags |= flagLarge
	}
	b := le.AppendUint16(append(p.records, flags), uint16(len(r.Key)))
	if r.Expiry != 0 {
		b = le.AppendUint64(b, uint64(r.Expiry))
	}
	b = append(b, r.Key...)
	p.lastKey = b[len(b)-len(r.Key):]
	if flags&flagLarge == 0 {
		b = append(b, r.Value...)
		p.records = b
		return
	}
	b = le.AppendUint32(b, uint32(len(p.large)))
	b = le.AppendUint32(b, uint32(len(r.Value)))
	var sum uint32
	p.large, sum = appendSummed(p.large, r.Value)
	p.records = le.AppendUint32(b, sum)
}

// finish ends the current block at end, or as the last block if end is nil.
func (p *packer) finish(end []byte) {
	if len(p.large) >= hugeSize {
		if next := keys.Next(p.lastKey); keys.Below(next, end) {
			p.seal(next)
		}
	}
	p.seal(end)
}

func (p *packer) seal(end []byte) {
	shared := keys.CommonPrefix(p.start, end)
	rest := p.start[shared:]
	base := blockHeaderSize + len(rest) + 2*len(p.offsets)
	headLen := base + len(p.records)
	size := 1 + len(end) + headLen + len(p.large)
	if cap(p.memory)-len(p.memory) < size {
		p.memory = make([]byte, 0, max(size, min(max(8*cap(p.memory), 16<<10), flushSize+flushSize/8)))
	}

	b := p.memory[len(p.memory):]
	if end == nil {
		b = append(b, lastName...)
	} else {
		b = append(append(b, namePrefix), end...)
	}
	b = le.AppendUint32(b, 0)
	for _, n := range [...]int{headLen, len(p.offsets), shared, len(rest)} {
		b = le.AppendUint16(b, uint16(n))
	}
	b = append(b, rest...)
	for _, offset := range p.offsets {
		b = le.AppendUint16(b, uint16(base)+offset)
	}
	b = append(append(b, p.records...), p.large...)
	e := entry{name: slices.Clip(b[:1+len(end)]), data: b[1+len(end):]}
	sum := blockChecksum(p.seed, e.name, e.data[:headLen])
	le.PutUint32(e.data, sum)

	p.summary.Digest += uint64(sum)
	p.blocks, p.memory, p.packed = append(p.blocks, e), p.memory[:len(p.memory)+size], p.packed+size
	p.start = append(p.start[:0], end...)
	p.offsets, p.records, p.large = p.offsets[:0], p.records[:0], p.large[:0]
}

// reuse forgets the finished blocks, whose memory is then written over.
func (p *packer) reuse() { p.blocks, p.memory, p.packed = p.blocks[:0], p.memory[:0], 0 }

// separator returns the shortest key that is above a and not above b.
func separator(a, b []byte) []byte { return b[:keys.CommonPrefix(a, b)+1] }
