package isolationtest

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"
)

const maxKeys = 96

// A state is the whole store: each key's value, or 0. No value is written twice.
type state [maxKeys]int32

type pair struct{ key, value int32 }

// A step is one read or write of the keys from lo up to hi.
type step struct {
	lo, hi int32

	write bool
	value int32 // 0 deletes

	reverse bool
	limit   int // 0 for none
	seen    []pair
}

func (s *step) read(from *state) (found []pair) {
	for key := s.lo; key < s.hi; key++ {
		if from[key] != 0 {
			found = append(found, pair{key, from[key]})
		}
	}
	if s.reverse {
		slices.Reverse(found)
	}
	if s.limit > 0 && s.limit < len(found) {
		found = found[:s.limit]
	}
	return found
}

// An event is a call that must seem to happen at one instant of its duration.
type event struct {
	what         string
	called, done int64
	steps        []step
	commits      bool
	seq          uint64 // if it commits, its place in the commit order, where that is known
}

// apply returns the state after e, and whether e read what it should have.
func (e *event) apply(before state) (after state, ok bool) {
	after = before
	for _, s := range e.steps {
		if !s.write && !slices.Equal(s.seen, s.read(&after)) {
			return before, false
		}
		for key := s.lo; s.write && key < s.hi; key++ {
			after[key] = s.value
		}
	}
	if !e.commits {
		return before, true
	}
	return after, true
}

// search looks for any serial order that agrees with the clock. It needs no
// word from the store on the order, and takes exponential time at worst.
func search(initial state, history []*event) error {
	model := porcupine.Model{
		Init: func() any { return initial },
		Step: func(before, input, _ any) (bool, any) {
			after, ok := input.(*event).apply(before.(state))
			return ok, after
		},
	}
	operations := make([]porcupine.Operation, len(history))
	for i, e := range history {
		operations[i] = porcupine.Operation{Input: e, Call: e.called, Return: e.done}
	}
	if !porcupine.CheckOperations(model, operations) {
		return fmt.Errorf("no serial order explains these %d calls", len(history))
	}
	return nil
}

// replay runs the commits in their order, and fits each other call between them.
// Nothing may come before a call that had returned when it began.
func replay(initial state, history []*event) error {
	commits := slices.DeleteFunc(slices.Clone(history), func(e *event) bool { return !e.commits })
	slices.SortFunc(commits, func(a, b *event) int { return cmp.Compare(a.seq, b.seq) })
	states, place := []state{initial}, make(map[*event]int) // an event's place indexes the state that it leaves
	for i, e := range commits {
		after, ok := e.apply(states[i])
		if !ok {
			return fmt.Errorf("commit %d misread: %+v in %v", e.seq, *e, states[i])
		}
		states, place[e] = append(states, after), i+1
	}

	byCall := slices.SortedFunc(slices.Values(history), func(a, b *event) int { return cmp.Compare(a.called, b.called) })
	byReturn := slices.SortedFunc(slices.Values(history), func(a, b *event) int { return cmp.Compare(a.done, b.done) })
	floor := 0
	for _, e := range byCall {
		for ; byReturn[0].done < e.called; byReturn = byReturn[1:] {
			floor = max(floor, place[byReturn[0]])
		}
		if e.commits {
			if place[e] <= floor {
				return fmt.Errorf("commit %d comes before a call that had returned: %+v", e.seq, *e)
			}
			continue
		}
		// The earliest place is the best, as it leaves later calls the most room.
		offset := slices.IndexFunc(states[floor:], func(s state) bool { _, ok := e.apply(s); return ok })
		if offset < 0 {
			return fmt.Errorf("no state from its call on explains %+v; the first is %v", *e, states[floor])
		}
		place[e] = floor + offset
	}
	return nil
}

func TestCheckersRejectAnomalies(t *testing.T) {
	put := func(key, value int32) step { return step{lo: key, hi: key + 1, write: true, value: value} }
	saw := func(seen ...pair) step { return step{hi: 2, seen: seen} }
	commit := func(seq uint64, called, done int64, steps ...step) *event {
		return &event{seq: seq, commits: true, called: called, done: done, steps: steps}
	}
	read := func(called, done int64, s step) *event { return &event{called: called, done: done, steps: []step{s}} }
	for name, history := range map[string][]*event{
		"stale read":       {commit(1, 1, 2, put(0, 1)), read(3, 4, saw())},
		"read from future": {read(1, 2, saw(pair{0, 1})), commit(1, 3, 4, put(0, 1))},
		"torn commit":      {commit(1, 1, 4, put(0, 1), put(1, 2)), read(2, 3, saw(pair{0, 1}))},
		"write skew":       {commit(1, 1, 3, saw(), put(0, 1)), commit(2, 2, 4, saw(), put(1, 2))},
		"aborted read":     {read(1, 4, put(0, 1)), read(2, 3, saw(pair{0, 1}))},
		"seen, then not":   {commit(1, 1, 6, put(0, 1)), read(2, 3, saw(pair{0, 1})), read(4, 5, saw())},
	} {
		require.Error(t, search(state{}, history), name)
		require.Error(t, replay(state{}, history), name)
	}
	sound := []*event{commit(1, 1, 6, put(0, 1)), read(2, 3, saw()), read(4, 5, saw(pair{0, 1}))}
	require.NoError(t, search(state{}, sound))
	require.NoError(t, replay(state{}, sound))
}
