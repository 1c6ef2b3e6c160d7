package monitor

import (
	"time"

	"github.com/boltwork/boltwork/internal/status"
	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/rangelock"
)

// One transaction can hold millions of locks, and thousands can share one, so a
// report lists only so many of each.
const (
	maxListed  = 200
	maxPerLock = 10
)

// A report is the contents of status.json and of the page.
type report struct {
	Time    time.Time          `json:"time"`
	State   string             `json:"state"`
	Stopped string             `json:"stopped,omitempty"`
	Figures map[string]float64 `json:"figures"`
	Waiters list[waiter]       `json:"waiters"`
	Locks   list[lock]         `json:"locks"`
	Shards  []status.Shard     `json:"shards"`

	Sections []section `json:"-"`
}

// A list counts all its items, and keeps the first of them.
type list[T any] struct {
	Count int `json:"count"`
	First []T `json:"first"`
}

func emptyList[T any]() list[T] { return list[T]{First: []T{}} }

// add counts an item, and makes it only if there is room.
func (l *list[T]) add(room int, item func() T) {
	if l.Count++; len(l.First) < room {
		l.First = append(l.First, item())
	}
}

// Omitted returns the number of items that were not kept.
func (l list[T]) Omitted() int { return l.Count - len(l.First) }

// A claim is a transaction's hold on a range, or its request for one.
type claim struct {
	Tx    uint64  `json:"tx"`
	Label string  `json:"label,omitempty"`
	Mode  kv.Mode `json:"mode"`
}

func claimOf(h rangelock.HolderInfo) claim { return claim{h.Owner, h.Label, h.Mode} }

// QuotedLabel returns the label, escaped and shortened as keys are.
func (c claim) QuotedLabel() string { return keys.Quote([]byte(c.Label)) }

type lock struct {
	Range   status.Range `json:"range"`
	State   kv.Mode      `json:"state"`
	Holders list[claim]  `json:"holders"`
}

type waiter struct {
	claim
	Range status.Range `json:"range"`
	// Blockers is empty if only earlier waiters are in the way.
	Blockers list[blocker] `json:"blockers"`
}

type blocker struct {
	claim
	Range status.Range `json:"range"`
}

func (h handler) report() *report {
	o := observe(h.db)
	r := &report{Time: time.Now().UTC(), State: o.state(), Figures: make(map[string]float64), Shards: o.shards, Sections: o.sections()}
	if o.Stopped != nil {
		r.Stopped = o.Stopped.Error()
	}
	for _, f := range o.figures() {
		r.Figures[f.Name] = f.Value
	}
	r.Locks, r.Waiters = describeLocks(h.db.Locks())
	return r
}

// describeLocks takes sublocks in key order.
func describeLocks(all []kv.LockInfo) (list[lock], list[waiter]) {
	locks, waiters := emptyList[lock](), emptyList[waiter]()
	for _, l := range all {
		for _, w := range l.Waiters {
			waiters.add(maxListed, func() waiter { return waiter{claimOf(w), status.RangeOf(l.Range), blockersOf(w, all)} })
		}
		if len(l.Holders) > 0 {
			locks.add(maxListed, func() lock { return describeLock(l) })
		}
	}
	return locks, waiters
}

func describeLock(l kv.LockInfo) lock {
	holders := emptyList[claim]()
	for _, h := range l.Holders {
		holders.add(maxPerLock, func() claim { return claimOf(h) })
	}
	return lock{status.RangeOf(l.Range), l.State, holders}
}

// blockersOf lists the other transactions that hold what w conflicts with.
func blockersOf(w rangelock.HolderInfo, all []kv.LockInfo) list[blocker] {
	blockers, seen := emptyList[blocker](), map[uint64]bool{w.Owner: true}
	for i := range all {
		l := &all[i]
		if !keys.Below(l.Range.Start, w.Range.End) {
			break
		}
		if !keys.Below(w.Range.Start, l.Range.End) {
			continue
		}
		for _, h := range l.Holders {
			if !seen[h.Owner] && (h.Mode == kv.Exclusive || w.Mode == kv.Exclusive) {
				seen[h.Owner] = true
				blockers.add(maxPerLock, func() blocker { return blocker{claimOf(h), status.RangeOf(l.Range)} })
			}
		}
	}
	return blockers
}
