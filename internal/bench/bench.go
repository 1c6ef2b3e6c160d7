// Package bench runs workloads on engines, in turns, and measures them.
package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/boltwork/boltwork/internal/bench/engine"
	"github.com/boltwork/boltwork/internal/bench/engine/bare"
	"github.com/boltwork/boltwork/internal/bench/report"
	"github.com/boltwork/boltwork/internal/bench/workload"
)

// A Plan says what to measure.
type Plan struct {
	Workloads []workload.Workload
	Engines   []engine.Engine
	Clients   []int // empty for each workload's own counts
	Params    workload.Params
	Tuning    engine.Tuning
	Rounds    int
	Duration  time.Duration // of each turn at a workload that has no end
	Warmup    time.Duration // before it
	Dir       string        // where the scratch folder goes; empty for the system's
	Probes    Probes        // watch the turns of Engines[0]
	// Announce, if set, is called before each turn.
	Announce func(turn string)
}

// An entrant is an engine in one of its modes.
type entrant struct {
	engine.Engine
	mode string
}

// A contest is one workload at one client count.
type contest struct {
	workload workload.Workload
	params   workload.Params
	entrants []entrant
}

func (p *Plan) contests() []contest {
	var all []contest
	for _, w := range p.Workloads {
		counts := p.Clients
		if len(counts) == 0 {
			counts = w.Clients
		}
		for _, clients := range counts {
			c := contest{workload: w, params: w.Resolve(p.Params)}
			c.params.Clients = clients
			c.entrants = p.entrants(w.Plan(c.params).Writers)
			if w.Name == workload.Put && clients == 1 {
				c.entrants = append(c.entrants, entrant{Engine: bare.Engine})
			}
			all = append(all, c)
		}
	}
	return all
}

func (p *Plan) entrants(writers int) []entrant {
	var all []entrant
	for _, e := range p.Engines {
		if writers < 2 || len(e.Modes) == 0 {
			all = append(all, entrant{Engine: e})
			continue
		}
		for _, mode := range e.Modes {
			all = append(all, entrant{e, mode})
		}
	}
	return all
}

// Turns is the most times that Announce will be called.
func (p *Plan) Turns() (n int) {
	for _, c := range p.contests() {
		n += len(c.entrants) * p.Rounds
	}
	return n
}

// Run works in a new folder, which it removes. An engine's wrong answer or
// failure is a result; an error means that the run was cut short, and comes with
// the cases finished by then.
func Run(ctx context.Context, p *Plan) (cases []report.Case, err error) {
	dir, err := os.MkdirTemp(p.Dir, "kvbench-")
	if err != nil {
		return nil, fmt.Errorf("making a scratch folder: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	r := &runner{Plan: p, stores: stores{root: dir}}
	for _, c := range p.contests() {
		result, err := r.contest(ctx, c)
		if err != nil {
			return cases, err
		}
		cases = append(cases, result)
	}
	return cases, nil
}

type runner struct {
	*Plan
	stores stores
	probed int // turns that the probes have watched
}

// contest gives every entrant a turn in each round, so that a slow spell of the
// machine falls on all of them. An entrant that fails drops out.
func (r *runner) contest(ctx context.Context, c contest) (report.Case, error) {
	results := make([]report.Result, len(c.entrants))
	for i, e := range c.entrants {
		results[i] = report.Result{Engine: e.Name, Mode: e.mode, Role: e.Role}
	}
	out := report.Case{Workload: c.workload.Name, Params: c.params, Tuning: r.Tuning}
	for round := range r.Rounds {
		for k := range c.entrants {
			i := (k + round) % len(c.entrants)
			result := &results[i]
			if r.Announce != nil {
				r.Announce(fmt.Sprintf("%s, %s", out.Title(), result.Title()))
			}
			if !result.Valid() {
				continue
			}
			t := r.newTurn(c, c.entrants[i], round)
			err := t.run(ctx)
			if fatal := errors.Join(context.Cause(ctx), t.probes.err); fatal != nil {
				return out, fatal
			}
			result.Record(t.figures, err)
			if out.Unit = t.job.Unit; !t.job.Finite {
				out.Duration = r.Duration
			}
		}
	}
	out.Results = bestModes(results)
	out.Rank()
	return out, nil
}

// bestModes keeps one result for each engine: one that is not valid if there is
// any, or else the fastest.
func bestModes(results []report.Result) []report.Result {
	var best []report.Result
	for _, r := range results {
		switch i := slices.IndexFunc(best, func(b report.Result) bool { return b.Engine == r.Engine }); {
		case i < 0:
			best = append(best, r)
		case best[i].Valid() && (!r.Valid() || r.Median.Throughput > best[i].Median.Throughput):
			best[i] = r
		}
	}
	return best
}
