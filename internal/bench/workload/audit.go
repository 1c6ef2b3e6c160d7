package workload

import (
	"sync/atomic"

	"golang.org/x/sys/cpu"

	"github.com/boltwork/boltwork/internal/bench/engine"
	"github.com/boltwork/boltwork/keys"
)

// A tally sums up a collection of changes in any order. Equal tallies mean,
// all but surely, equal collections.
type tally struct {
	count  int64
	digest uint32
}

// add counts the record at pos n times. The weight is odd, so no single
// difference can cancel out.
func (t *tally) add(pos uint64, n int32) {
	t.count += int64(n)
	t.digest += uint32(n) * (uint32(scramble(pos)) | 1)
}

// tallies has a tally for each client, of what the engine acknowledged.
type tallies []struct {
	tally
	_ cpu.CacheLinePad
}

func (ts tallies) sum() (sum tally) {
	for i := range ts {
		sum.count += ts[i].count
		sum.digest += ts[i].digest
	}
	return sum
}

// expect compares what the store holds with what it acknowledged.
func (ts tallies) expect(what string, found tally) error {
	switch want := ts.sum(); {
	case found.count != want.count:
		return wrongf("%s come to %d, but %d were acknowledged", what, found.count, want.count)
	case found != want:
		return wrongf("%s are not those that were acknowledged", what)
	}
	return nil
}

// counters are read by other clients than the one that writes them.
type counters []struct {
	atomic.Int64
	_ cpu.CacheLinePad
}

// walk checks every byte of the store, and the order of its keys.
func (d *Dataset) walk(r engine.Reader, visit func(pos uint64, number uint32) error) error {
	var least uint64
	return r.Scan(keys.All(), engine.ScanOptions{NoCopy: true}, func(key, value []byte) error {
		pos, err := d.checkRecord(key, value)
		if err != nil {
			return err
		}
		if pos < least {
			return wrongf("key %s is out of order", d.name(pos))
		}
		least = pos + 1
		return visit(pos, numberOf(value))
	})
}

// audit walks a store that must hold all of d. It passes those records to own
// and any others to inserted; nil accepts all of the first and none of the second.
func (d *Dataset) audit(r engine.Reader, own func(i int, number uint32) error, inserted func(pos uint64) error) error {
	next := 0
	err := d.walk(r, func(pos uint64, number uint32) error {
		switch want := d.position(next); {
		case next < d.Keys && pos > want:
			return wrongf("key %s is missing", d.name(want))
		case next < d.Keys && pos == want:
			next++
			if own == nil {
				return nil
			}
			return own(next-1, number)
		case inserted == nil:
			return wrongf("key %s was never written", d.name(pos))
		}
		return inserted(pos)
	})
	if err == nil && next < d.Keys {
		return wrongf("key %s is missing", d.name(d.position(next)))
	}
	return err
}

// A ledger knows which versions of each record a correct store may return,
// although writes to one record race.
//
// Each write takes the record's next version. One that begins with no other in
// flight follows all earlier ones, so once it is acknowledged they must never be
// seen again. A record's state is one word:
//
//	newest version (32 bits) | writes in flight (16) | newest less oldest allowed (16)
type ledger []atomic.Uint64

const lagUnknown = 1<<16 - 1

// begin returns the version to write, and whether the write is alone.
func (l ledger) begin(i int) (version uint32, alone bool) {
	for {
		old := l[i].Load()
		state := old + 1<<32 + 1<<16
		if uint16(old) != lagUnknown {
			state++
		}
		if l[i].CompareAndSwap(old, state) {
			return uint32(state >> 32), uint16(old>>16) == 0
		}
	}
}

// end records that a write was acknowledged.
func (l ledger) end(i int, version uint32, alone bool) {
	for {
		old := l[i].Load()
		state := old - 1<<16
		if alone {
			state = state&^lagUnknown | uint64(min(uint32(old>>32)-version, lagUnknown))
		}
		if l[i].CompareAndSwap(old, state) {
			return
		}
	}
}

// oldest is the least version that a read which begins now may return.
func (l ledger) oldest(i int) uint32 {
	state := l[i].Load()
	if uint16(state) == lagUnknown {
		return 0
	}
	return uint32(state>>32) - uint32(uint16(state))
}

// check judges a read of record i that began when oldest was current.
func (l ledger) check(d *Dataset, i int, oldest, version uint32) error {
	if newest := uint32(l[i].Load() >> 32); version < oldest || version > newest {
		return wrongf("key %s is at version %d, outside %d to %d", d.name(d.position(i)), version, oldest, newest)
	}
	return nil
}
