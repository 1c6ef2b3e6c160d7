package cli

import (
	"context"
	"errors"
	"fmt"
	"go/build"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/boltwork/boltwork/internal/bench"
	"github.com/boltwork/boltwork/internal/bench/engine"
	"github.com/boltwork/boltwork/internal/bench/report"
	"github.com/boltwork/boltwork/internal/bench/workload"
)

const (
	maxKeySize   = 16 << 10
	maxValueSize = 64 << 20
)

// options are the flags, most of which are bound straight to the plan.
type options struct {
	plan  bench.Plan
	known []engine.Engine
	flags *pflag.FlagSet

	workloads, engines, from []string
	input, format            string
}

func (o *options) bind(f *pflag.FlagSet) {
	o.flags, f.SortFlags = f, false
	plan, p := &o.plan, &o.plan.Params
	p.KeySize = 16
	f.StringSliceVar(&o.workloads, "workload", nil, "`names` of workloads, or all")
	f.StringSliceVar(&o.engines, "engine", nil, "`names` of engines (default "+strings.Join(names(o.known, engineName), ",")+")")
	f.IntSliceVar(&plan.Clients, "clients", nil, "`counts` of goroutines, each run in turn (default by workload: mostly 64 to write, 2 to read)")
	f.DurationVar(&plan.Duration, "duration", time.Second, "measured time of each turn, unless the work is finite")
	f.DurationVar(&plan.Warmup, "warmup", 200*time.Millisecond, "unmeasured time before it; 0 measures a store just opened")
	f.IntVar(&plan.Rounds, "rounds", 1, "turns for each engine, interleaved; medians are reported")
	f.IntVar(&p.Keys, "keys", 0, "records to preload or fill (default 100000, or 256 MiB of them if that is fewer)")
	f.Var(sizeFlag[int]{&p.KeySize}, "key-size", "bytes in a key, its prefix included")
	f.Var(sizeFlag[int]{&p.KeyPrefix}, "key-prefix", "leading bytes that all keys share")
	f.Var(sizeFlag[int]{&p.ValueSize}, "value-size", "bytes in a value (default 100, or 1000 for YCSB)")
	f.Float64Var(&p.Skew, "skew", 0, "Zipf exponent of the choice of keys (default 0.99 for get-skewed and YCSB, or else 0)")
	f.DurationVar(&p.Think, "think", 0, "sleep inside each transaction, between its reads and its writes")
	f.IntVar(&p.ScanLength, "scan-length", 50, "records in a scan")
	f.IntVar(&p.Batch, "batch", 500, "keys in each transaction of a fill")
	f.IntVar(&p.WriteRate, "write-rate", 20_000, "records a second for the writer of get-writing and scan-writing")
	f.Uint64Var(&p.Seed, "seed", 1, "seed of the clients' choices")
	f.StringVar(&o.input, "input", "", "`folder` of text files for index (default src/net of the Go installation)")
	f.StringVar(&plan.Dir, "dir", "", "`folder` in which to make the scratch folder (default the system's temporary one)")
	f.BoolVar(&plan.Tuning.Cold, "cold", false, "drop the store's files from the page cache before each turn (Linux)")
	f.DurationVar(&plan.Tuning.SyncDelay, "sync-delay", 0, "time added to each sync of Boltwork's log")
	f.Var(sizeFlag[int64]{&plan.Tuning.MemoryBudget}, "memory-budget", "Boltwork's MemoryBudget; a small one brings checkpoints on")
	f.Var(sizeFlag[int64]{&plan.Tuning.ShardSize}, "shard-size", "Boltwork's ShardSize")
	f.StringVar(&o.format, "format", "table", "`name` of the output: "+strings.Join(formatNames(), ", "))
	f.StringSliceVar(&o.from, "from", nil, "write these json `files` as one report, and measure nothing")
	f.StringVar(&plan.Probes.Trace, "trace", "", "new `file` for a lossless trace of Boltwork")
	f.StringVar(&plan.Probes.CPU, "cpuprofile", "", "new `file` for a CPU profile of the first engine's measured phase")
	f.StringVar(&plan.Probes.Memory, "memprofile", "", "new `file` for an allocation profile of it")
	f.StringVar(&plan.Probes.Mutex, "mutexprofile", "", "new `file` for a mutex profile of it")
}

// A sizeFlag is a number of bytes, written like 100, 4KiB or 1MB.
type sizeFlag[T int | int64] struct{ bytes *T }

func (s sizeFlag[T]) Type() string   { return "size" }
func (s sizeFlag[T]) String() string { return strconv.FormatInt(int64(*s.bytes), 10) }

func (s sizeFlag[T]) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if *s.bytes = T(n); err != nil || *s.bytes < 0 || uint64(*s.bytes) != n {
		return errors.New("not a size such as 100, 4KiB or 1MB")
	}
	return nil
}

// finishPlan refuses a wrong call before anything is measured.
func (o *options) finishPlan(ctx context.Context) (err error) {
	plan, p := &o.plan, &o.plan.Params
	if plan.Engines, err = pick("engine", o.engines, o.known, engineName); err != nil {
		return err
	}
	if plan.Workloads, err = pick("workload", o.workloads, workload.All, workloadName); err != nil {
		return err
	}
	if len(o.workloads) == 0 {
		plan.Workloads = slices.DeleteFunc(plan.Workloads, func(w workload.Workload) bool { return !w.Core })
	}
	if !o.flags.Changed("key-size") {
		p.KeySize += p.KeyPrefix
	}
	if err := errors.Join(o.checkNumbers(), o.checkFiles()); err != nil {
		return err
	}
	if plan.Tuning.Cold && runtime.GOOS != "linux" {
		return errors.New("--cold needs Linux")
	}
	if !o.flags.Changed("keys") {
		p.Keys = workload.Default
	}
	if !o.flags.Changed("value-size") {
		p.ValueSize = workload.Default
	}
	if !o.flags.Changed("skew") {
		p.Skew = workload.Default
	}
	if slices.Contains(names(plan.Workloads, workloadName), workload.Index) {
		return o.readCorpus(ctx)
	}
	return nil
}

func within[T int | int64 | float64 | time.Duration](flag string, value, least, most T) error {
	if value >= least && value <= most {
		return nil
	}
	return fmt.Errorf("--%s is %v, but must be from %v to %v", flag, value, least, most)
}

func (o *options) checkNumbers() error {
	const day = 24 * time.Hour
	plan, p := &o.plan, &o.plan.Params
	errs := []error{
		within("duration", plan.Duration, time.Millisecond, day),
		within("warmup", plan.Warmup, 0, day),
		within("rounds", plan.Rounds, 1, 1000),
		within("key-prefix", p.KeyPrefix, 0, maxKeySize-workload.PositionSize),
		within("key-size", p.KeySize, p.KeyPrefix+workload.PositionSize, maxKeySize),
		within("value-size", p.ValueSize, 0, maxValueSize),
		within("skew", p.Skew, 0, 4),
		within("think", p.Think, 0, time.Second),
		within("scan-length", p.ScanLength, 1, workload.MaxKeys),
		within("batch", p.Batch, 1, workload.MaxKeys),
		within("write-rate", p.WriteRate, 1, math.MaxInt32),
		within("sync-delay", plan.Tuning.SyncDelay, 0, time.Second),
	}
	if o.flags.Changed("keys") {
		errs = append(errs, within("keys", p.Keys, workload.MinKeys, workload.MaxKeys))
	}
	for _, n := range plan.Clients {
		errs = append(errs, within("clients", n, 1, workload.MaxClients))
	}
	return errors.Join(errs...)
}

func (o *options) checkFiles() error {
	plan := &o.plan
	if plan.Probes.Trace != "" && plan.Engines[0].Role != engine.Subject {
		return errors.New("--trace needs boltwork as the first engine")
	}
	var outputs []string
	for _, name := range []string{plan.Probes.Trace, plan.Probes.CPU, plan.Probes.Memory, plan.Probes.Mutex} {
		if name == "" {
			continue
		}
		if _, err := os.Lstat(name); err == nil || slices.Contains(outputs, name) {
			return fmt.Errorf("%s is taken, and kvbench overwrites nothing", name)
		}
		if err := needFolder(filepath.Dir(name)); err != nil {
			return err
		}
		outputs = append(outputs, name)
	}
	if plan.Dir != "" {
		return needFolder(plan.Dir)
	}
	return nil
}

func needFolder(path string) error {
	info, err := os.Stat(path)
	if err == nil && !info.IsDir() {
		return fmt.Errorf("%s is not a folder", path)
	}
	return err
}

func (o *options) readCorpus(ctx context.Context) (err error) {
	dir := o.input
	if dir == "" {
		dir = filepath.Join(build.Default.GOROOT, "src", "net")
	}
	if err = needFolder(dir); err == nil {
		o.plan.Params.Corpus, err = workload.ReadCorpus(ctx, os.DirFS(dir))
	}
	switch {
	case ctx.Err() != nil:
		return failure{context.Cause(ctx)}
	case err != nil:
		return fmt.Errorf("index cannot use --input %s: %w", dir, err)
	}
	return nil
}

func engineName(e engine.Engine) string       { return e.Name }
func workloadName(w workload.Workload) string { return w.Name }

func names[T any](items []T, name func(T) string) (all []string) {
	for _, item := range items {
		all = append(all, name(item))
	}
	return all
}

// pick finds the wanted items, each once and in the order asked for. It takes
// all of them if none is wanted, or "all" is.
func pick[T any](kind string, wanted []string, known []T, name func(T) string) (picked []T, err error) {
	all := names(known, name)
	if len(wanted) == 0 {
		wanted = []string{"all"}
	}
	for _, want := range wanted {
		want = strings.ToLower(strings.TrimSpace(want))
		if want != "all" && !slices.Contains(all, want) {
			return nil, fmt.Errorf("unknown %s %q; choose from %s", kind, want, strings.Join(all, ", "))
		}
		for i, item := range known {
			if (want == "all" || want == all[i]) && !slices.Contains(names(picked, name), all[i]) {
				picked = append(picked, item)
			}
		}
	}
	return picked, nil
}

func formatNames() []string { return slices.Sorted(maps.Keys(report.Formats)) }

func pickFormat(name string) (func(*report.Report, io.Writer) error, error) {
	if write, ok := report.Formats[strings.ToLower(name)]; ok {
		return write, nil
	}
	return nil, fmt.Errorf("unknown format %q; choose from %s", name, strings.Join(formatNames(), ", "))
}
