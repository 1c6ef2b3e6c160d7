package rangelock

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/trace/check/checktest"
)

var (
	modelSeed = flag.Uint64("model.seed", 1, "first seed of TestModel")
	modelRuns = flag.Uint64("model.runs", 28, "number of seeds that TestModel tries")
)

// points cut the key space into cells, each from one point up to the next. The
// cells that end in a zero byte are single keys; the model locks whole cells.
var points = []string{"", "\x00", "a", "a\x00", "a\x00\x00", "b", "b\x00", "c", "c\x00", "\xff", "\xff\x00"}

var keyCells = []int{0, 2, 3, 5, 7, 9}

func cellRange(from, to int) Range {
	r := Range{Start: []byte(points[from])}
	if to < len(points) {
		r.End = []byte(points[to])
	}
	return r
}

// cells gives a mode for each cell: a lock table by brute force.
type cells [11]Mode

func cellsOf(r Range, mode Mode) (c cells) {
	for i, p := range points {
		if r.Contains([]byte(p)) {
			c[i] = mode
		}
	}
	return c
}

func (c cells) plus(d cells) cells {
	for i := range c {
		c[i] = max(c[i], d[i])
	}
	return c
}

func (c cells) covers(d cells) bool { return c.plus(d) == c }

func (c cells) clashes(d cells) bool {
	for i := range c {
		if c[i] != Null && d[i] != Null && (c[i] == Exclusive || d[i] == Exclusive) {
			return true
		}
	}
	return false
}

// A player is an owner, and what the model knows of it.
type player struct {
	actor
	born   int
	doomed bool

	least, most cells // what it was promised, and what adaptive reads may have made of that
	ranges      cells // what it was promised through Acquire
	slots       map[int]Slot
	writes      map[int]bool // the cells that it will change; true if through the key's slot

	asked Range // the running request
	asKey bool
	q     Request

	holds, awaits cells // as Locks last reported
}

func (p *player) ceiling() cells {
	if p.q.Adaptive && !p.q.NoWait {
		return cellsOf(p.asked, Exclusive)
	}
	return cellsOf(p.asked, p.q.Mode)
}

type model struct {
	t       *testing.T
	rng     *rand.Rand
	m       *Manager
	players []*player
	step    int
	store   [11]int // the committed version of each cell
	seen    map[string]int
}

// TestModel drives owners at random, one step at a time, over changing bounds
// and caches of several sizes, and compares the manager with brute force.
func TestModel(t *testing.T) {
	seen := map[string]int{}
	for seed := *modelSeed; seed < *modelSeed+*modelRuns; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { runModel(t, seed, seen) })
		})
	}
	t.Log(seen)
	if *modelRuns >= 28 {
		for _, what := range []string{"granted", "deadlock", "refused", "canceled", "value"} {
			require.Greater(t, seen[what], 20, what)
		}
	}
}

func runModel(t *testing.T, seed uint64, seen map[string]int) {
	budget := []int64{0, 0, 4 * sublockBytes, -1}[seed%4]
	x := &model{t: t, rng: rand.New(rand.NewPCG(seed, 0)), seen: seen}
	x.m = New(Options{CacheBytes: budget, Tracer: checktest.Start(t)})
	defer x.m.Close()
	for i := range 2 + x.rng.IntN(7) {
		p := &player{actor: actor{Owner: x.m.NewOwner()}, slots: map[int]Slot{}, writes: map[int]bool{}}
		p.born = i - 10
		p.Begin(strconv.Itoa(i))
		x.players = append(x.players, p)
	}
	for x.step = range 400 {
		x.move(x.players[x.rng.IntN(len(x.players))])
	}
	// With no deadlock missed, everyone finishes once those who can have.
	for range x.players {
		for _, p := range x.players {
			if p.result == nil {
				x.finish(p)
				x.settle()
			}
		}
	}
	require.Empty(t, x.m.Locks())
	l := x.m.layout.Load()
	require.Len(t, l.tables, len(l.stripes), "a split is still put off")
}

func (x *model) move(p *player) {
	switch n := x.rng.IntN(100); {
	case n < 4:
		var b keys.Bounds
		for range x.rng.IntN(4) {
			b = append(b, []byte(points[x.rng.IntN(len(points))]))
		}
		x.m.SetBounds(b)
	case n < 6:
		x.m.sweep(x.rng.IntN(16))
	case p.result != nil:
		if n >= 12 {
			return
		}
		p.cancel()
	case n < 30 || p.doomed:
		x.finish(p)
	default:
		x.request(p)
		return
	}
	x.settle()
}

func (x *model) request(p *player) {
	p.q = Request{Mode: Shared + Mode(x.rng.IntN(2)), NoWait: x.rng.IntN(8) == 0, Points: x.rng.IntN(5) - 1}
	p.q.Adaptive = p.q.Mode == Shared && x.rng.IntN(2) == 0
	from := keyCells[x.rng.IntN(len(keyCells))]
	to := from + 1
	if p.asKey = x.rng.IntN(3) > 0; !p.asKey {
		from = x.rng.IntN(len(points))
		to = from + 1 + x.rng.IntN(len(points)-from)
	}
	p.asked = cellRange(from, to)

	free, mustWait := true, false
	for _, o := range x.players {
		if o != p {
			free = free && !o.holds.plus(o.awaits).clashes(p.ceiling())
			// Who holds nothing holds nobody up, and so has no reason to go ahead.
			first := p.asKey && p.holds == cells{}
			mustWait = mustWait || first && o.awaits.clashes(cellsOf(p.asked, p.q.Mode))
		}
	}
	covered := p.holds.covers(p.ceiling())
	p.start(p.asked, p.asKey, p.q)
	x.settle()
	granted := p.result == nil && p.err == nil
	require.True(x.t, granted || !free, "step %d: not granted, with nothing in the way", x.step)
	require.True(x.t, granted || !covered || p.q.NoWait, "step %d: not granted what it holds", x.step)
	require.False(x.t, granted && mustWait, "step %d: overtook a waiter", x.step)
}

// finish commits or rolls back, and releases.
func (x *model) finish(p *player) {
	x.readSlots(p)
	if !p.doomed && x.rng.IntN(4) > 0 {
		for cell := range len(points) {
			if viaSlot, ok := p.writes[cell]; ok {
				if x.store[cell]++; viaSlot {
					p.slots[cell].Store(x.value(cell))
				}
			}
		}
	}
	p.Release()
	if !p.doomed {
		p.Begin(p.label)
		p.born = int(p.ID())
	}
	p.least, p.most, p.ranges, p.doomed = cells{}, cells{}, cells{}, false
	clear(p.slots)
	clear(p.writes)
}

func (x *model) value(cell int) Value {
	v := x.store[cell]
	return Value{Data: fmt.Appendf(nil, "%d:%0*d", cell, v%7*v%5*20, v), Found: v%2 == 0, Seq: uint64(v), Expiry: int64(-v)}
}

func (x *model) readSlots(p *player) {
	for _, cell := range keyCells {
		if v, ok := p.slots[cell].Load(); ok {
			require.NotEqual(x.t, Exclusive, p.ranges[cell], "a value inside the owner's own Exclusive range")
			x.seen["value"]++
			require.Equal(x.t, x.value(cell), v, "stale value")
		} else {
			p.slots[cell].Fill(x.value(cell))
		}
	}
}

// settle lets every goroutine run until it is stuck, and checks the result.
func (x *model) settle() {
	synctest.Wait()
	var done []*player
	for _, p := range x.players {
		if deadlock := new(DeadlockError); p.finished() {
			done = append(done, p)
			x.seen[verdict(p.err)]++
			if errors.As(p.err, &deadlock) {
				p.doomed = true
			}
		}
	}
	for _, p := range done {
		if p.doomed {
			x.checkCycle(p, done)
		}
	}
	for _, p := range done {
		if p.err == nil {
			x.grant(p)
		} else if !p.doomed && !errors.Is(p.err, context.Canceled) {
			require.True(x.t, p.q.NoWait && errors.Is(p.err, ErrWouldBlock), p.err)
		}
	}
	checkInvariants(x.t, x.m)
	x.checkLocks()
	x.checkWaits()
}

func (x *model) grant(p *player) {
	p.least, p.most = p.least.plus(cellsOf(p.asked, p.q.Mode)), p.most.plus(p.ceiling())
	if !p.asKey {
		p.ranges = p.ranges.plus(cellsOf(p.asked, p.q.Mode))
	}
	for cell, mode := range cellsOf(p.asked, p.q.Mode) {
		if mode != Null && p.asKey {
			p.slots[cell] = p.slot
		}
		if mode == Exclusive {
			p.writes[cell] = p.asKey
		}
	}
	x.readSlots(p)
}

func (x *model) player(h HolderInfo) *player {
	i, err := strconv.Atoi(h.Label)
	require.NoError(x.t, err)
	return x.players[i]
}

// checkCycle makes sure that victim's deadlock was real, and that it was the youngest.
func (x *model) checkCycle(victim *player, done []*player) {
	var e *DeadlockError
	require.ErrorAs(x.t, victim.err, &e)
	require.Same(x.t, victim, x.player(e.Cycle[0].Waiter))
	for i, c := range e.Cycle {
		w, b := x.player(c.Waiter), x.player(c.Blocker)
		wants, has := cellsOf(c.Waiter.Range, c.Waiter.Mode), cellsOf(c.Blocker.Range, c.Blocker.Mode)
		require.True(x.t, w != b && b == x.player(e.Cycle[(i+1)%len(e.Cycle)].Waiter), "not a cycle: %v", e)
		require.True(x.t, w.result != nil || slices.Contains(done, w), "was not waiting: %v", c)
		require.True(x.t, w.ceiling().covers(wants) && b.most.plus(b.ceiling()).covers(has), "never asked for: %v", c)
		require.True(x.t, !c.Blocker.Waiting && wants.clashes(has), "no conflict: %v", c)
		require.LessOrEqual(x.t, w.born, victim.born, "not the youngest: %v", e)
	}
}

// checkLocks compares what the manager reports with what the owners were told,
// and checks exclusion.
func (x *model) checkLocks() {
	for _, p := range x.players {
		p.holds, p.awaits = cells{}, cells{}
	}
	for _, l := range x.m.Locks() {
		for _, h := range l.Holders {
			x.player(h).holds = x.player(h).holds.plus(cellsOf(l.Range, h.Mode))
		}
		for _, h := range l.Waiters {
			x.player(h).awaits = cellsOf(l.Range, h.Mode)
		}
	}
	for i, p := range x.players {
		most := p.most
		if p.result != nil {
			most = most.plus(p.ceiling())
		}
		if !p.holds.covers(p.least) || !most.covers(p.holds) || (p.result != nil) != (p.awaits != cells{}) {
			x.t.Fatalf("owner %d holds %v and awaits %v; want between %v and %v", i, p.holds, p.awaits, p.least, most)
		}
		for j, o := range x.players[:i] {
			if p.holds.clashes(o.holds) {
				x.t.Fatalf("owners %d and %d hold %v and %v", i, j, p.holds, o.holds)
			}
		}
	}
}

// checkWaits makes sure that every waiter has a blocker, and that none waits
// for itself, whether through holders or through the holder that it watches.
func (x *model) checkWaits() {
	waitsFor := map[*player][]*player{}
	for i, p := range x.players {
		if p.result == nil {
			continue
		}
		t := lockTable(&p.wait.table)
		waitsFor[p] = []*player{x.player(watched(t, &p.wait).info())}
		t.mu.unlock()
		blocked := false
		for _, o := range x.players {
			if o != p && o.holds.clashes(p.awaits) {
				blocked, waitsFor[p] = true, append(waitsFor[p], o)
			}
			blocked = blocked || o.awaits.clashes(p.awaits) && o.wait.ticket < p.wait.ticket
		}
		require.True(x.t, blocked, "owner %d lost its wake-up", i)
	}
	for range x.players {
		for p, blockers := range waitsFor {
			if !slices.ContainsFunc(blockers, func(o *player) bool { return waitsFor[o] != nil }) {
				delete(waitsFor, p)
			}
		}
	}
	require.Zero(x.t, len(waitsFor), "owners in a deadlock that was missed")
}
