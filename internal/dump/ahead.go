package dump

import (
	"iter"

	"github.com/boltwork/boltwork/kv"
)

// A lot ends at whichever of these it reaches first.
const (
	lotBytes   = 256 << 10
	lotRecords = 4096
)

// A lot is a run of records, with the memory that they point into.
type lot struct {
	records []kv.Record
	data    []byte
	err     error // what follows the records
}

func (l *lot) add(r kv.Record) {
	start := len(l.data)
	l.data = append(append(l.data, r.Key...), r.Value...)
	r.Key, r.Value = l.data[start:start+len(r.Key)], l.data[start+len(r.Key):]
	l.records = append(l.records, r)
}

// Ahead yields what records does, but runs it on another goroutine, a few lots
// ahead, so that parsing overlaps sorting. Once the loop has run to its end, so has
// records. After a break the goroutine ends with the lot that it is reading.
func Ahead(records iter.Seq2[kv.Record, error]) iter.Seq2[kv.Record, error] {
	return func(yield func(kv.Record, error) bool) {
		const lots = 3
		empty, full := make(chan *lot, lots), make(chan *lot, lots)
		for range lots - 1 {
			empty <- new(lot)
		}
		defer close(empty)
		go fillLots(records, empty, full)
		for l := range full {
			for _, r := range l.records {
				if !yield(r, nil) {
					return
				}
			}
			if l.err != nil {
				yield(kv.Record{}, l.err)
				return
			}
			l.records, l.data = l.records[:0], l.data[:0]
			empty <- l
		}
	}
}

// fillLots never waits on full, which has room for every lot.
func fillLots(records iter.Seq2[kv.Record, error], empty <-chan *lot, full chan<- *lot) {
	defer close(full)
	l := new(lot)
	for r, err := range records {
		if l.err = err; err != nil {
			break
		}
		if l.add(r); len(l.data) >= lotBytes || len(l.records) >= lotRecords {
			full <- l
			if l = <-empty; l == nil {
				return
			}
		}
	}
	full <- l
}
