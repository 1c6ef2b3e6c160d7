package workload

import (
	"context"
	"time"

	"github.com/boltwork/boltwork/internal/bench/engine"
)

// A Writer overwrites random records while readers are measured. Its pace is
// fixed, so that an engine which writes faster does not give its readers more
// to put up with.
type Writer struct{ job *mixJob }

// Prime writes a quarter of the records, up to 50,000, as fast as it can, so
// that the readers meet unflushed writes from the start.
func (w *Writer) Prime(ctx context.Context, c *Client) error {
	size := w.batchSize(1000)
	write := w.batch(c, size)
	for n := 0; n < min(w.job.p.Keys/4, 50_000) && ctx.Err() == nil; n += size {
		if err := write(); err != nil {
			return err
		}
	}
	return nil
}

// Run writes until ctx ends, and returns the number of records written.
func (w *Writer) Run(ctx context.Context, c *Client) (int, error) {
	rate := w.job.p.WriteRate
	size := w.batchSize(max(1, rate/200))
	write := w.batch(c, size)
	start := time.Now()
	for n := size; ; n += size {
		if err := write(); err != nil {
			return n, err
		}
		if ctx.Err() != nil {
			return n, nil
		}
		select {
		case <-ctx.Done():
			return n, nil
		case <-time.After(time.Duration(n)*time.Second/time.Duration(rate) - time.Since(start)):
		}
	}
}

func (w *Writer) batchSize(want int) int { return w.job.data.batchSize(min(want, w.job.p.Keys, 1000)) }

// batch returns a function that commits size different records.
func (w *Writer) batch(c *Client, size int) func() error {
	j, writes := w.job, make([]overwrite, size)
	commit := c.transaction(func(tx engine.Tx) error {
		for _, o := range writes {
			if err := c.write(tx, j.data, j.data.position(o.index), o.version); err != nil {
				return err
			}
		}
		return nil
	})
	return func() error {
		first := c.random.below(j.p.Keys)
		for i := range writes {
			writes[i] = j.beginOverwrite(j.chooser.order.index((first + i) % j.p.Keys))
		}
		if err := commit(); err != nil {
			return err
		}
		for _, o := range writes {
			j.endOverwrite(o)
		}
		return nil
	}
}
