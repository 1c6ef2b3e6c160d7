package rangelock

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/keys"
)

func checkInvariants(t require.TestingT, m *Manager) { require.NoError(t, audit(m)) }

// audit checks, by brute force, what must hold whenever no table is locked.
func audit(m *Manager) (err error) {
	must := func(ok bool, what string, r Range) {
		if !ok && err == nil {
			err = fmt.Errorf("not true of %s: %s", r, what)
		}
	}
	m.freeze(func(tables []*table) {
		var charged int64
		for _, t := range tables {
			all := slices.Collect(t.all)
			for _, s := range all {
				charged += int64(s.charged)
				auditSublock(t, s, func(ok bool, what string) { must(ok, what, s.extent()) })
				for _, u := range all {
					if u != s && s.permit.conflicts(u.claim()) {
						must(!u.extent().Overlaps(s.extent()), "its permit suits every overlapping claim", s.extent())
					}
				}
			}
			auditIndex(t, all, func(ok bool, what string) { must(ok, what, t.span) })
		}
		must(charged == m.cached.Load() && charged <= m.budget, "the cache is accounted for and within budget", keys.All())
	})
	return err
}

func auditSublock(t *table, s *sublock, must func(bool, string)) {
	must(t.span.Covers(s.extent()), "it lies in its table")
	must(!s.locked, "flag l is clear")
	must(s.permit <= s.state, "its permit is within its state")
	must(s.granted.head != nil || !s.demoting(), "a demote is pending only for a holder")
	must(s.permit != Null || !s.hasValue, "its value has a permit")
	must(s.inUse() || s.charged > 0 && s.points > 0, "idle, it is paid for and has points")
	claim := s.permit
	for h := range s.holders {
		claim = max(claim, h.mode)
		must(h.sub == s && h.table.Load() == t, "its holders point to it")
		if h.waiting {
			b := watched(t, &h.owner.wait)
			must(b != nil && b.owner != h.owner && b.mode.conflicts(h.mode) && b.sub.extent().Overlaps(s.extent()),
				"each waiter watches a real blocker")
		} else {
			must(h.mode <= s.state, "its state covers its holders")
		}
	}
	must(claim == s.claim() && claim == s.filed, "it is filed under its claim")
}

func auditIndex(t *table, all []*sublock, must func(bool, string)) {
	var unfiled, waiters int
	for _, s := range all {
		if s.filed == Null {
			unfiled++
		}
		for h := range s.holders {
			if h.waiting {
				waiters++
			}
		}
	}
	filed := 0
	for mode, c := range t.claims {
		subs := slices.Clone(c.unsorted)
		for _, tr := range []tree{c.keys, c.ranges} {
			auditNode(tr.root, must)
			tr.root.overlapping(keys.All(), func(s *sublock) bool { subs = append(subs, s); return true })
		}
		filed += len(subs)
		must(!slices.ContainsFunc(subs, func(s *sublock) bool { return s.filed != Mode(mode) }), "claims are kept apart")
	}
	must(t.count == len(all) && filed+unfiled == len(all), "the index has each sublock once")
	must(int(t.waiters.Load()) == waiters && len(t.stirred) == 0, "its waiters are counted")
}

func auditNode(n *node, must func(bool, string)) {
	if n == nil {
		return
	}
	end := n.End
	for _, child := range []*node{n.left, n.right} {
		if child != nil {
			auditNode(child, must)
			must(child.parent == n && child.priority <= n.priority, "the tree is a heap")
			if keys.CompareEnds(child.last.End, end) > 0 {
				end = child.last.End
			}
		}
	}
	must(n.left == nil || bytes.Compare(n.left.Start, n.Start) <= 0, "the tree is ordered")
	must(n.right == nil || bytes.Compare(n.right.Start, n.Start) >= 0, "the tree is ordered")
	must(n.last.sub != nil && keys.CompareEnds(end, n.last.End) == 0, "each node knows the last end below it")
}

// watched returns the holder that w watches.
func watched(t *table, w *waiter) *holder {
	for s := range t.all {
		for h := range s.holders {
			for x := h.watchers; x != nil; x = x.next {
				if x == w {
					return h
				}
			}
		}
	}
	return nil
}

func TestAuditNoticesAnUnlawfulPermit(t *testing.T) {
	m := New(Options{})
	o := m.NewOwner()
	require.NoError(t, o.Lock(t.Context(), keys.All(), Shared))
	require.NoError(t, o.LockKey(t.Context(), []byte("k"), Exclusive))
	require.NoError(t, audit(m))
	o.held[1].sub.permit = Exclusive
	require.ErrorContains(t, audit(m), "permit suits")
}
