package workload

import (
	"github.com/boltwork/boltwork/internal/bench/engine"
	"github.com/boltwork/boltwork/keys"
)

const (
	// A window is 2^windowBits positions. A booking takes any odd one, so two
	// bookings of a window write different keys and only the scan can keep
	// them apart.
	windowBits = 10
	// Every rivalEvery-th attempt of a pair of clients wants the same window
	// as the attempt before it, which is most likely still in flight. So the
	// share of refusals does not depend on how fast an engine is.
	rivalEvery = 8
)

// A calendar is a dataset with free windows between its records.
type calendar struct {
	data     *Dataset
	windows  shuffle
	attempts counters // one for each pair of clients
	wanted   tallies  // windows, each counted once
	booked   tallies  // positions acknowledged
}

func planBooking(p Params) Job {
	d := newDataset(p)
	b := &calendar{
		data: d, windows: newShuffle(uint64(d.Keys) << (d.shift - windowBits)),
		attempts: make(counters, (p.Clients+1)/2), wanted: make(tallies, p.Clients), booked: make(tallies, p.Clients),
	}
	return Job{Preload: d, Writers: p.Clients, Step: b.step, Audit: b.audit}
}

// next picks a window, and says whether it is the first attempt on it.
func (b *calendar) next(c *Client) (window uint64, first bool) {
	for pair := c.id / 2; ; {
		n := uint64(b.attempts[pair].Add(1))
		window = b.windows.at((n-n/rivalEvery)<<clientBits | uint64(pair))
		record := int(window >> (b.data.shift - windowBits))
		if b.data.position(record)>>windowBits != window {
			return window, n%rivalEvery != 0
		}
	}
}

func (b *calendar) step(c *Client) Step {
	var (
		d           = b.data
		window, pos uint64
		free        bool
	)
	visit := func(key, value []byte) error {
		found, err := d.checkRecord(key, value)
		if err == nil && found>>windowBits != window {
			return wrongf("a scan returned key %s from outside its range", d.name(found))
		}
		free = false
		return err
	}
	commit := c.transaction(func(tx engine.Tx) error {
		free = true
		r := keys.Between(c.key(d, window<<windowBits), c.key(d, (window+1)<<windowBits)[:d.KeyPrefix+PositionSize])
		if err := tx.Scan(r, engine.ScanOptions{}, visit); err != nil || !free {
			return err
		}
		c.pause()
		return c.write(tx, d, pos, 0)
	})
	return func() (int, error) {
		var first bool
		if window, first = b.next(c); first {
			b.wanted[c.id].add(window, 1)
		}
		pos = window<<windowBits | uint64(c.random.below(1<<windowBits)) | 1
		c.guard(window)
		if err := commit(); err != nil {
			return 0, err
		}
		if free {
			b.booked[c.id].add(pos, 1)
		}
		return 1, nil
	}
}

func (b *calendar) audit(r engine.Reader) error {
	var (
		booked, windows tally
		last            uint64
	)
	err := b.data.audit(r, nil, func(pos uint64) error {
		if last != 0 && pos>>windowBits == last>>windowBits {
			return wrongf("a window is booked twice, by keys %s and %s", b.data.name(last), b.data.name(pos))
		}
		last = pos
		booked.add(pos, 1)
		windows.add(pos>>windowBits, 1)
		return nil
	})
	if err != nil {
		return err
	}
	if err := b.booked.expect("the bookings", booked); err != nil {
		return err
	}
	if windows != b.wanted.sum() {
		return wrongf("a free window was refused")
	}
	return nil
}
