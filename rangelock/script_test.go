package rangelock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/trace/check/checktest"
)

// TestScripts runs the scenarios in testdata, whose README explains them. A
// blank line starts a new scenario, with a new manager whose trace is checked.
func TestScripts(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		first := 1
		for scenario := range strings.SplitSeq(strings.ReplaceAll(string(text), "\r\n", "\n"), "\n\n") {
			lines := strings.Split(scenario, "\n")
			t.Run(fmt.Sprintf("%s:%d", filepath.Base(file), first), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { runScript(t, lines) })
			})
			first += len(lines) + 1
		}
	}
}

func runScript(t *testing.T, lines []string) {
	s := &script{t: t, m: New(Options{Tracer: checktest.Start(t)}), actors: map[string]*actor{}}
	defer func() {
		s.m.Close()
		synctest.Wait()
		for _, a := range s.actors {
			a.Release()
		}
		require.Zero(t, s.m.Stats().Sublocks)
	}()
	for _, line := range lines {
		if line == "" || line[0] == '#' {
			continue
		}
		command, want, _ := strings.Cut(line, "->")
		got := s.run(strings.Fields(command))
		require.Equal(t, strings.TrimSpace(want), strings.Join(got, "; "), line)
		checkInvariants(t, s.m)
	}
}

// An actor is an owner whose requests run in goroutines of their own.
type actor struct {
	*Owner
	cancel context.CancelFunc
	result chan error // not nil while a request runs
	slot   Slot
	err    error
}

func (a *actor) start(r Range, asKey bool, q Request) {
	ctx, cancel := context.WithCancel(context.Background())
	a.cancel, a.result = cancel, make(chan error, 1)
	go func() {
		var err error
		if asKey {
			a.slot, err = a.AcquireKey(ctx, r.Start, q)
		} else {
			err = a.Acquire(ctx, r, q)
		}
		a.result <- err
	}()
}

// finished reports whether the actor's request has ended since the last call.
func (a *actor) finished() bool {
	select {
	case a.err = <-a.result:
		a.cancel()
		a.result = nil
		return true
	default:
		return false
	}
}

type script struct {
	t      *testing.T
	m      *Manager
	actors map[string]*actor
	seen   Stats
}

func (s *script) run(words []string) (out []string) {
	switch words[0] {
	case "bounds":
		var b keys.Bounds
		for _, w := range words[1:] {
			b = append(b, []byte(w))
		}
		s.m.SetBounds(b)
	case "tables":
		for _, t := range s.m.layout.Load().tables {
			out = append(out, spell(t.span))
		}
	case "sleep":
		d, err := time.ParseDuration(words[1])
		require.NoError(s.t, err)
		time.Sleep(d)
	case "sweep":
		s.m.sweep(1 << 20)
	case "close":
		s.m.Close()
	case "sublocks":
		out = s.sublocks()
	case "stats":
		now := s.m.Stats()
		out = []string{fmt.Sprintf("hits %d, misses %d, demotes %d",
			now.Hits-s.seen.Hits, now.Misses-s.seen.Misses, now.RemoteDemotes-s.seen.RemoteDemotes)}
		s.seen = now
	default:
		out = s.act(words[0], words[1], words[2:])
	}
	synctest.Wait()
	for _, name := range slices.Sorted(maps.Keys(s.actors)) {
		if a := s.actors[name]; a.finished() {
			out = append(out, name+" "+verdict(a.err))
		}
	}
	return out
}

func (s *script) act(name, verb string, args []string) []string {
	a := s.actors[name]
	if a == nil {
		a = &actor{Owner: s.m.NewOwner()}
		a.Begin(name)
		s.actors[name] = a
	}
	switch verb {
	case "lock", "try", "read":
		return []string{s.request(a, verb, args)}
	case "release":
		a.Release()
	case "begin":
		a.Begin(name)
	case "retry":
		a.Retry()
	case "cancel":
		a.cancel()
	case "error":
		return []string{strings.ReplaceAll(s.withoutIDs(a.err.Error()), `"`, "")}
	case "fill":
		a.slot.Fill(Value{Data: []byte(args[0])})
	case "store":
		a.slot.Store(Value{Data: []byte(args[0])})
	case "load":
		v, _ := a.slot.Load()
		return []string{cmp.Or(string(v.Data), "nothing")}
	default:
		s.t.Fatalf("unknown command %q", verb)
	}
	return nil
}

func (s *script) withoutIDs(text string) string {
	for _, a := range s.actors {
		text = strings.ReplaceAll(text, fmt.Sprintf("owner %d ", a.ID()), "")
	}
	return text
}

func (s *script) request(a *actor, verb string, args []string) string {
	q := Request{Mode: Shared, Adaptive: verb == "read", NoWait: verb == "try"}
	if !q.Adaptive {
		q.Mode, args = map[string]Mode{"SH": Shared, "EX": Exclusive}[args[0]], args[1:]
	}
	if len(args) > 1 {
		var err error
		q.Points, err = strconv.Atoi(args[1])
		require.NoError(s.t, err)
	}
	start, end, isRange := strings.Cut(strings.ReplaceAll(args[0], "+", "\x00"), "..")
	r := Range{Start: []byte(start)}
	if end != "" {
		r.End = []byte(end)
	}
	a.start(r, !isRange, q)
	synctest.Wait()
	if a.finished() {
		return verdict(a.err)
	}
	t := lockTable(&a.wait.table)
	defer t.mu.unlock()
	return "waits for " + watched(t, &a.wait).owner.label
}

func verdict(err error) string {
	for text, is := range map[string]error{
		"granted": nil, "deadlock": ErrDeadlock, "timeout": ErrLockTimeout,
		"refused": ErrWouldBlock, "closed": ErrClosed, "canceled": context.Canceled,
	} {
		if errors.Is(err, is) {
			return text
		}
	}
	return err.Error()
}

func spell(r Range) string {
	if r.IsSingle() {
		return string(r.Start)
	}
	return string(r.Start) + ".." + string(r.End)
}

// sublocks lists every sublock, cached ones too, as: extent, state, flag, holders.
func (s *script) sublocks() (out []string) {
	s.m.freeze(func(tables []*table) {
		for _, t := range tables {
			for sub := range t.all {
				info := sub.info()
				line := spell(info.Range) + " " + info.State.String()
				if info.Demoting {
					line += " D"
				}
				for _, h := range info.Holders {
					line += fmt.Sprintf(" H:%s:%s", h.Label, h.Mode)
				}
				for _, h := range info.Waiters {
					line += fmt.Sprintf(" W:%s:%s", h.Label, h.Mode)
				}
				out = append(out, line)
			}
		}
	})
	slices.Sort(out)
	return out
}
