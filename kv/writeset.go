package kv

import (
	"bytes"
	"fmt"

	"github.com/boltwork/boltwork/internal/batch"
	"github.com/boltwork/boltwork/internal/memtable"
	"github.com/boltwork/boltwork/rangelock"
)

// A writeSet is a transaction's writes, in the form that the log takes them.
// Most are never read back, or are few. For the rest it builds a memtable of its
// own, in which the nth write has the sequence number n.
type writeSet struct {
	batch []byte
	count uint64
	size  int              // of the keys and values
	slots []rangelock.Slot // one for each Put and Delete, unless the locks were declared

	table   *memtable.Table // or nil
	indexed uint64          // writes in it
	offset  int             // where the next is in batch
	holes   holes
}

const (
	// Up to this many writes are searched by reading them all.
	fewWrites = 12
	// Buffers beyond these sizes are not kept for the next transaction.
	maxKeptBatch = 256 << 10
	maxKeptSlots = 4 << 10
	// A range delete takes this much memory, and counts for it.
	rangeDeleteSize = 1 << 10
)

func (w *writeSet) reset() {
	buffer, slots := w.batch[:0], w.slots[:0]
	clear(w.slots)
	if cap(buffer) > maxKeptBatch || cap(slots) > maxKeptSlots {
		buffer, slots = nil, nil
	}
	*w = writeSet{batch: buffer, slots: slots}
}

func sizeOf(op *batch.Op) int {
	if op.IsPoint() {
		return len(op.Key) + len(op.Value)
	}
	return len(op.Key) + len(op.Value) + rangeDeleteSize
}

func (w *writeSet) checkRoom(op *batch.Op) error {
	if w.count == MaxTxWrites {
		return fmt.Errorf("%w: transaction of more than %d writes", ErrTooLarge, MaxTxWrites)
	}
	return checkSize("transaction", w.size+sizeOf(op), MaxTxSize)
}

func (w *writeSet) add(op *batch.Op) {
	w.batch = batch.Append(w.batch, op)
	w.count++
	w.size += sizeOf(op)
}

// get returns a copy of what the transaction has written at key, if anything.
func (w *writeSet) get(key []byte, e *memtable.Entry) (found bool) {
	if w.count > fewWrites {
		found = w.index().Get(key, memtable.Latest, e)
	} else {
		var op batch.Op
		for ops := batch.Reader(w.batch); ops.Next(&op); {
			if op.IsPoint() && bytes.Equal(op.Key, key) || !op.IsPoint() && op.Range().Contains(key) {
				e.Value, e.Expiry, e.Deleted, found = op.Value, op.Number, op.Kind != batch.Put, true
			}
		}
	}
	if found && !e.Deleted {
		e.Value = copyOf(e.Value)
	}
	return found
}

// mayTouch reports whether a scan of r has to look at the writes.
func (w *writeSet) mayTouch(r Range) bool {
	if w.count > fewWrites {
		return true
	}
	var op batch.Op
	for ops := batch.Reader(w.batch); ops.Next(&op); {
		if op.Touches(r) {
			return true
		}
	}
	return false
}

// index brings the table up to date.
func (w *writeSet) index() *memtable.Table {
	if w.table == nil {
		w.table = memtable.New(0)
	}
	unread := w.batch[w.offset:]
	var op batch.Op
	for ops := batch.Reader(unread); ops.Next(&op); {
		w.indexed++
		w.table.Apply(w.indexed, &op)
	}
	w.holes.fill(unread)
	w.offset = len(w.batch)
	return w.table
}

// storeInSublocks leaves what was committed at seq for the locks' next holders.
func (w *writeSet) storeInSublocks(seq uint64) {
	var op batch.Op
	for ops, slots := batch.Reader(w.batch), w.slots; len(slots) > 0 && ops.Next(&op); {
		if op.IsPoint() {
			slots[0].Store(rangelock.Value{Data: op.Value, Found: op.Kind == batch.Put, Seq: seq, Expiry: op.Number})
			slots = slots[1:]
		}
	}
}
