package bench

import (
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/exp/stats"
	"golang.org/x/sys/cpu"

	"github.com/boltwork/boltwork/internal/bench/workload"
)

// A stopFlag is read by every client at every step, so it has a cache line to itself.
type stopFlag struct {
	_ cpu.CacheLinePad
	atomic.Bool
	_ cpu.CacheLinePad
}

// A sampler times evenly spaced steps of one client. When its buffer fills it
// drops every other sample and times half as many, so the faster the steps are,
// the fewer of them pay for reading the clock. The zero sampler times nothing.
type sampler struct {
	nanos    []float32
	halvings int // one step in 2^halvings is timed
}

func newSamplers(clients int) []sampler {
	const total = 1 << 17
	all := make([]sampler, clients)
	for i := range all {
		buffer := make([]float32, max(total/clients, 256)&^1)
		// Touching the pages now keeps them out of the engine's peak memory.
		for j := range buffer {
			buffer[j] = 1
		}
		all[i].nanos = buffer[:0]
	}
	return all
}

// loop calls step until it fails, finishes or is stopped, and adds up its units.
func (s *sampler) loop(step workload.Step, stop *stopFlag) (units int64, err error) {
	local, epoch := *s, time.Now()
	for i := 0; err == nil && (i == 0 || !stop.Load()); i++ {
		var n int
		if i&(1<<local.halvings-1) != 0 || cap(local.nanos) == 0 {
			n, err = step()
		} else {
			// Since reads one clock where Now reads two.
			start := time.Since(epoch)
			if n, err = step(); err == nil {
				local.add(time.Since(epoch) - start)
			}
		}
		units += int64(n)
	}
	*s = local
	if errors.Is(err, workload.ErrFinished) {
		return units, nil
	}
	return units, err
}

func (s *sampler) add(d time.Duration) {
	if s.nanos = append(s.nanos, float32(d)); len(s.nanos) == cap(s.nanos) {
		s.halve()
	}
}

func (s *sampler) halve() {
	kept := (len(s.nanos) + 1) / 2
	for i := range kept {
		s.nanos[i] = s.nanos[2*i]
	}
	s.nanos = s.nanos[:kept]
	s.halvings++
}

// percentiles thins all clients' samples to one spacing, so that each step
// weighs the same. It returns nanoseconds, or zeros if nothing was timed.
func percentiles(samplers []sampler) (p50, p99, p999 float64) {
	halvings := 0
	for _, s := range samplers {
		halvings = max(halvings, s.halvings)
	}
	var all []float64
	for _, s := range samplers {
		for s.halvings < halvings {
			s.halve()
		}
		for _, n := range s.nanos {
			all = append(all, float64(n))
		}
	}
	if len(all) == 0 {
		return 0, 0, 0
	}
	q := stats.Quantiles(all, 0.5, 0.99, 0.999)
	return q[0], q[1], q[2]
}
