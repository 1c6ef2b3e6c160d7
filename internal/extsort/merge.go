package extsort

import (
	"bytes"
	"container/heap"
	"fmt"
	"hash/crc32"
	"slices"
	"sort"

	"github.com/boltwork/boltwork/internal/batch"
	"github.com/boltwork/boltwork/keys"
)

// within returns the segments that may hold keys of r.
func (rn run) within(r keys.Range) run {
	from := sort.Search(len(rn), func(i int) bool { return bytes.Compare(rn[i].first, r.Start) > 0 })
	to := sort.Search(len(rn), func(i int) bool { return !keys.Below(rn[i].first, r.End) })
	return rn[min(max(from-1, 0), to):to]
}

func (s *Sorter) read(seg *segment, buf []byte) ([]byte, error) {
	buf = slices.Grow(buf[:0], seg.size)[:seg.size]
	if _, err := s.file.ReadAt(buf, seg.offset); err != nil {
		return nil, err
	}
	if crc32.Checksum(buf, castagnoli) != seg.crc {
		return nil, fmt.Errorf("%s reads back wrong at offset %d", s.file.Name(), seg.offset)
	}
	return buf, nil
}

// Measure counts the records in r, after Finish. A key that was added more than
// once may be counted more than once.
func (s *Sorter) Measure(r keys.Range) (t Totals, err error) {
	var buf []byte
	for _, rn := range s.runs {
		rn = rn.within(r)
		for i := range rn {
			if i > 0 && i < len(rn)-1 {
				t.Records += rn[i].totals.Records
				t.Bytes += rn[i].totals.Bytes
				continue
			}
			if buf, err = s.read(&rn[i], buf); err != nil {
				return t, err
			}
			var op batch.Op
			for ops := batch.Reader(buf); ops.Next(&op); {
				if r.Contains(op.Key) {
					t.add(&op)
				}
			}
		}
	}
	return t, nil
}

// A reader is a place in one run. It reads a segment only once that segment's
// first key is due, so a large value is in memory only for its turn.
type reader struct {
	op     batch.Op // if !loaded, only its Key is set
	loaded bool
	ops    batch.Reader
	buf    []byte
	rest   run
	age    int
}

func (r *reader) next() bool {
	if r.loaded = r.ops.Next(&r.op); r.loaded {
		return true
	}
	if len(r.buf) > 2*segmentSize {
		r.buf, r.ops = nil, nil
	}
	if len(r.rest) == 0 {
		return false
	}
	r.op = batch.Op{Key: r.rest[0].first}
	return true
}

// readers is a heap, with the least key of the newest run on top.
type readers []*reader

func (h readers) Len() int      { return len(h) }
func (h readers) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h readers) Less(i, j int) bool {
	order := bytes.Compare(h[i].op.Key, h[j].op.Key)
	return order < 0 || order == 0 && h[i].age > h[j].age
}
func (h *readers) Push(x any) { *h = append(*h, x.(*reader)) }
func (h *readers) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// Each visits the records in r in ascending order, after Finish. Several
// goroutines may call it at once.
func (s *Sorter) Each(r keys.Range, visit func(*batch.Op) error) (err error) {
	var h readers
	for age, rn := range s.runs {
		if rd := (&reader{rest: rn.within(r), age: age}); rd.next() {
			heap.Push(&h, rd)
		}
	}
	var last []byte
	for visited := false; len(h) > 0 && keys.Below(h[0].op.Key, r.End); {
		top := h[0]
		if !top.loaded {
			if top.buf, err = s.read(&top.rest[0], top.buf); err != nil {
				return err
			}
			top.ops, top.rest = top.buf, top.rest[1:]
			top.next()
		}
		if key := top.op.Key; visited && !bytes.Equal(key, last) || !visited && r.Contains(key) {
			if err := visit(&top.op); err != nil {
				return err
			}
			last, visited = append(last[:0], key...), true
		}
		if top.next() {
			heap.Fix(&h, 0)
		} else {
			heap.Pop(&h)
		}
	}
	return nil
}
