package bench

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/boltwork/boltwork/internal/bench/engine"
	"github.com/boltwork/boltwork/internal/bench/report"
	"github.com/boltwork/boltwork/internal/bench/workload"
)

// A turn is one engine's run of one job, from an untouched store to the audit.
type turn struct {
	runner  *runner
	engine  engine.Engine
	config  engine.Config
	params  workload.Params
	job     workload.Job
	probes  probeSet
	figures report.Figures

	store   engine.Store // nil once closed
	clients []*workload.Client
	steps   []workload.Step
	writer  *workload.Client // for job.Writer
}

func (r *runner) newTurn(c contest, e entrant, round int) *turn {
	t := &turn{runner: r, engine: e.Engine, params: c.params}
	t.params.Seed += uint64(round)
	t.job = c.workload.Plan(t.params)
	if e.Role == engine.Limit {
		t.job.Preload, t.job.Audit = nil, nil
	}
	if !e.LoadsUnsorted {
		t.job.Bulk = nil
	}
	t.config = engine.Config{
		Mode: e.mode, Label: c.workload.Name, Writers: t.job.Writers, Tuning: r.Tuning,
		Ascending: t.job.Ascending, ReuseValues: t.job.ReuseValues,
	}
	if e.Name == r.Engines[0].Name {
		r.probed++
		t.probes = probeSet{files: r.Probes.numbered(r.probed)}
	}
	return t
}

func (t *turn) run(ctx context.Context) (err error) {
	dir, release, err := t.runner.stores.prepare(ctx, t.engine, t.job, t.config.Tuning)
	defer func() { err = errors.Join(err, release()) }()
	if err != nil {
		return fmt.Errorf("preloading: %w", err)
	}
	if err := setCache(dir, t.config.Cold); err != nil {
		return err
	}
	t.config.Dir = dir
	if err := t.watch(ctx); err != nil {
		return err
	}
	disk, err := diskUse(dir)
	t.figures.Disk = float64(disk)
	if err != nil || t.job.Audit == nil || ctx.Err() != nil {
		return err
	}
	reopen := engine.Config{Dir: dir, Tuning: t.config.Tuning}
	reopen.SyncDelay = 0
	return withStore(t.engine, reopen, func(store engine.Store) error {
		t.figures.Shards, _ = progress(store)
		return t.job.Audit(store.Client())
	})
}

// watch covers the time from opening the store to closing it.
func (t *turn) watch(ctx context.Context) (err error) {
	latencies := newSamplers(t.params.Clients)
	// The first collection only moves pooled objects aside.
	runtime.GC()
	debug.FreeOSMemory()
	memory := watchMemory()
	defer func() { t.figures.PeakMemory, t.figures.PeakHeap = memory.stop() }()

	t.config.Tracer = t.probes.startTrace()
	defer t.probes.stopTrace()
	if t.store, err = t.engine.Open(t.config); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.closeStore()) }()
	if err := t.warmUp(ctx); err != nil {
		return err
	}
	if err := t.measure(ctx, latencies); err != nil {
		return err
	}
	t.figures.P50, t.figures.P99, t.figures.P999 = percentiles(latencies)
	return nil
}

func (t *turn) closeStore() error {
	store := t.store
	if store == nil {
		return nil
	}
	t.store = nil
	start := time.Now()
	err := store.Close()
	t.figures.Close = time.Since(start).Seconds()
	return err
}

func (t *turn) warmUp(ctx context.Context) error {
	for id := range t.params.Clients {
		c := workload.NewClient(id, t.store.Client(), t.params)
		t.clients, t.steps = append(t.clients, c), append(t.steps, t.job.Step(c))
	}
	if t.job.Writer != nil {
		t.writer = workload.NewClient(t.params.Clients, t.store.Client(), t.params)
		if err := t.job.Writer.Prime(ctx, t.writer); err != nil {
			return err
		}
	}
	if t.job.Finite || t.runner.Warmup == 0 {
		return nil
	}
	_, err := t.drive(ctx, t.runner.Warmup, make([]sampler, t.params.Clients))
	for _, c := range t.clients {
		c.Retries = 0
	}
	return err
}

// measure runs the job and closes the store. Bytes written always include what
// was put off until Close; time and allocations do if the job is finite.
func (t *turn) measure(ctx context.Context, latencies []sampler) error {
	_, checkpointsBefore := progress(t.store)
	t.probes.startProfiles()
	before := readUsage()
	done, err := t.drive(ctx, t.runner.Duration, latencies)
	shards, checkpoints := progress(t.store)
	if t.job.Finite {
		err = errors.Join(err, t.closeStore())
	}
	after := readUsage()
	t.probes.stopProfiles()
	if err := errors.Join(err, t.closeStore()); err != nil {
		return err
	}

	f, units := &t.figures, float64(done.units)
	f.Units, f.Seconds = units, after.time.Sub(before.time).Seconds()
	f.Throughput, f.WriterRate = units/f.Seconds, float64(done.written)/f.Seconds
	f.Allocs = float64(after.allocs-before.allocs) / units
	f.AllocBytes = float64(after.allocBytes-before.allocBytes) / units
	f.CPU = float64(after.cpu-before.cpu) / units
	f.Written = float64(readUsage().written-before.written) / units
	f.Shards, f.Checkpoints = shards, checkpoints-checkpointsBefore
	for _, c := range t.clients {
		f.Retries += float64(c.Retries) / units
	}
	return nil
}

// work is what a phase got done.
type work struct {
	units   int64 // by the clients
	written int   // records, by the job's Writer
}

// drive runs the clients until the job is finished or, if it has no end, for d.
// Each client completes at least one step, and the first error stops them all.
func (t *turn) drive(ctx context.Context, d time.Duration, latencies []sampler) (work, error) {
	if t.job.Bulk != nil {
		units, err := t.job.Bulk(ctx, t.store)
		return work{units: int64(units)}, err
	}
	if !t.job.Finite {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, d)
		defer cancel()
	}
	var (
		done  work
		units atomic.Int64
		stop  stopFlag
	)
	group, ctx := errgroup.WithContext(ctx)
	defer context.AfterFunc(ctx, func() { stop.Store(true) })()
	if t.job.Writer != nil {
		group.Go(func() (err error) {
			done.written, err = t.job.Writer.Run(ctx, t.writer)
			return err
		})
	}
	for i, step := range t.steps {
		group.Go(func() error {
			n, err := latencies[i].loop(step, &stop)
			units.Add(n)
			return err
		})
	}
	err := group.Wait()
	done.units = units.Load()
	return done, err
}

func progress(store engine.Store) (shards, checkpoints float64) {
	if s, ok := store.(engine.Sharded); ok {
		shards, checkpoints := s.Progress()
		return float64(shards), float64(checkpoints)
	}
	return 0, 0
}
