package stripe

import (
	"bytes"
	"context"
	"hash/crc32"
	"io"

	"github.com/boltwork/boltwork/internal/ordered"
	"github.com/boltwork/boltwork/keys"
)

// A gleaner reads what it can of a wreck's records. It follows the tree as far
// as that is sound. If keys are then unaccounted for, it looks through every
// other page in use for blocks that answer for them.
type gleaner struct {
	*wreck
	ctx   context.Context
	want  keys.Range
	visit func(*Record) error
	err   error // of ctx or visit

	in       window
	seed     uint32
	seen     pageSet
	gaps     *ordered.Spans[struct{}] // the keys that no block has answered for
	badKeys  []keys.Range             // those whose large value is damaged
	records  int64
	digest   uint64
	broken   bool // a page or a block of the tree did not verify
	conflict bool // two blocks answer for one key
	guessed  bool // a block was taken from a page that may be free
}

func (g *gleaner) glean(file io.ReaderAt, size int64) error {
	g.in = window{file: file, size: size}
	g.seed, g.seen, g.gaps = g.label.seed(), newPageSet(g.in.pageCount()), allKeys()

	switch root, inline, ok := g.in.bucket(g.root, blocksBucket); {
	case !ok:
		g.broken = true
	case root == 0:
		g.takeLeaf(inline, true)
	default:
		g.descend(root, 0)
	}
	end := g.in.pageCount()
	if g.meta.count > 0 {
		end = min(end, g.meta.count)
	}
	for id := uint64(2); id < end && g.gaps.Len() > 0 && g.err == nil; id++ {
		if !g.seen.has(id) && !g.meta.free.has(id) {
			g.takeLeaf(int64(id)*pageSize, false)
		}
	}
	return g.err
}

func (g *gleaner) descend(id uint64, depth int) {
	pg := g.in.page(id)
	if pg == nil || pg.id() != id || !pg.isNode() || !pg.isPacked() || g.seen.has(id) || depth > maxHeight {
		g.broken = true
		return
	}
	// Either the pointer or the freelist is wrong; the digest may yet say which.
	g.guessed = g.guessed || g.meta.free.has(id)
	if g.seen.add(id); pg.isLeaf() {
		g.takeLeaf(int64(id)*pageSize, true)
		return
	}
	for i := 0; i < pg.count() && g.err == nil; i++ {
		g.descend(pg.child(i), depth+1)
	}
}

func (g *gleaner) takeLeaf(offset int64, inTree bool) {
	if g.err == nil {
		g.err = g.ctx.Err()
	}
	for e := range g.in.elements(offset) {
		var b block
		if head := g.in.at(e.offset, blockHeaderSize); head == nil || b.decode(g.seed, e.name, g.in.at(e.offset, int64(le.Uint16(head[4:])))) != nil {
			g.broken = g.broken || inTree
			continue
		}
		span := keys.Range{Start: b.appendStart(nil), End: bytes.Clone(b.end())}
		sure := inTree || g.vouched
		if !covers(g.gaps, span) {
			g.conflict = g.conflict || sure
			continue
		}
		g.gaps.Clear(span)
		g.guessed = g.guessed || !sure
		g.records += int64(b.count)
		g.digest += uint64(b.checksum)
		g.takeBlock(&b, span, e.offset+int64(len(b.head)))
	}
}

// takeBlock visits b's records. Its large values begin at the offset large.
func (g *gleaner) takeBlock(b *block, span keys.Range, large int64) {
	var r Record
	for i := 0; i < b.count && g.err == nil; i++ {
		isLarge, err := b.record(i, &r)
		if err != nil {
			g.badKeys = append(g.badKeys, span)
			return
		}
		if !g.want.Contains(r.Key) {
			continue
		}
		if ref := r.Value; isLarge {
			r.Value = g.in.at(large+int64(le.Uint32(ref)), int64(le.Uint32(ref[4:])))
			if r.Value == nil || crc32.Checksum(r.Value, castagnoli) != le.Uint32(ref[8:]) {
				g.badKeys = append(g.badKeys, keys.Single(r.Key))
				continue
			}
		}
		g.err = g.visit(&r)
	}
}

// doubt returns why the blocks that were taken may be out of date, or "".
func (g *gleaner) doubt() string {
	whole := g.gaps.Len() == 0
	switch {
	case g.records == 0 && !whole:
		return "" // there is nothing to doubt
	case g.current && whole && g.records == g.label.Records && g.digest == g.label.Digest:
		return ""
	case g.current && !g.label.Patched && g.meta.count > 0:
		return "" // it has never had another version of any block
	case g.current && whole:
		return "its blocks do not match its digest, so some are out of date"
	case g.conflict || !g.broken:
		return "some of its pages are sound but out of date"
	case g.guessed || g.meta.count == 0:
		return "it is too damaged to tell current pages from old ones"
	}
	return ""
}

func (g *gleaner) losses() (losses []Loss) {
	for _, gap := range g.gaps.Overlapping(g.want) {
		losses = append(losses, Loss{Range: gap.Intersect(g.want), Reason: g.name + ": the blocks that held these keys are damaged"})
	}
	for _, r := range g.badKeys {
		if r.Overlaps(g.want) {
			losses = append(losses, Loss{Range: r.Intersect(g.want), Reason: g.name + ": the value is damaged"})
		}
	}
	return losses
}
