package workload

import (
	"context"
	"sync/atomic"

	"github.com/boltwork/boltwork/internal/bench/engine"
)

// A fill writes a dataset into an empty store.
type fill struct {
	ascending bool
	bulk      bool // an engine that can is given all the records in one call
}

// batchSize cuts want down to 4 MiB of records, which every engine can commit.
func (d *Dataset) batchSize(want int) int { return max(1, min(want, 4<<20/(d.KeySize+d.ValueSize))) }

func (f fill) plan(p Params) Job {
	d, order := newDataset(p), newShuffle(uint64(p.Keys)).index
	if f.ascending {
		order = func(i int) int { return i }
	}
	var claimed atomic.Int64 // touched once for hundreds of keys
	size := d.batchSize(p.Batch)
	job := Job{
		Unit: "key", Writers: p.Clients, Ascending: f.ascending, Finite: true,
		Audit: func(r engine.Reader) error { return d.audit(r, nil, nil) },
	}
	job.Step = func(c *Client) Step {
		var first, end int
		commit := c.transaction(func(tx engine.Tx) error {
			for i := first; i < end; i++ {
				if err := c.write(tx, d, d.position(order(i)), 0); err != nil {
					return err
				}
			}
			return nil
		})
		return func() (int, error) {
			n := claimed.Add(int64(size)) - int64(size)
			if n >= int64(d.Keys) {
				return 0, ErrFinished
			}
			first, end = int(n), min(int(n)+size, d.Keys)
			return end - first, commit()
		}
	}
	if f.bulk {
		job.Bulk = func(ctx context.Context, s engine.Store) (int, error) {
			return d.Keys, s.Load(ctx, d.records(order))
		}
	}
	return job
}
