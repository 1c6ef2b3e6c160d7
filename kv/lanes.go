package kv

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"
)

const laneCount = 32

// lanes lists the open transactions and snapshots, without a store-wide mutex:
// a processor tends to keep to one lane.
type lanes struct {
	all   [laneCount]lane
	near  sync.Pool // of *lane; a Pool is how a goroutine finds what its processor used last
	taken atomic.Uint32
}

type lane struct {
	index int
	mu    sync.Mutex // guards the list
	open  visitor    // its sentinel
	_     cpu.CacheLinePad
}

// A visitor is an open transaction or snapshot.
type visitor struct {
	lane       *lane
	prev, next *visitor // nil when it is not listed
	now        int64    // its one reading of the clock
	pin        *pin     // a snapshot's
}

func (ls *lanes) init() {
	for i := range ls.all {
		l := &ls.all[i]
		l.index, l.open.prev, l.open.next = i, &l.open, &l.open
	}
}

func (ls *lanes) pick() *lane {
	l, ok := ls.near.Get().(*lane)
	if !ok {
		l = &ls.all[ls.taken.Add(1)%laneCount]
	}
	ls.near.Put(l)
	return l
}

// enter lists v. The clock is read under the mutex, for the sake of horizon.
func (l *lane) enter(v *visitor) {
	l.mu.Lock()
	v.lane, v.now = l, time.Now().UnixNano()
	v.prev, v.next = l.open.prev, &l.open
	v.prev.next, l.open.prev = v, v
	l.mu.Unlock()
}

// leave unlists v and drops its pin, unless that has been done.
func (v *visitor) leave() {
	v.lane.mu.Lock()
	v.leaveLocked()
	v.lane.mu.Unlock()
}

func (v *visitor) leaveLocked() {
	if v.next == nil {
		return
	}
	v.prev.next, v.next.prev = v.next, v.prev
	v.prev, v.next = nil, nil
	if v.pin != nil {
		v.pin.release()
	}
}

// each visits the listed, under their lanes' mutexes.
func (ls *lanes) each(visit func(*visitor)) {
	for i := range ls.all {
		l := &ls.all[i]
		l.mu.Lock()
		for v := l.open.next; v != &l.open; {
			next := v.next
			visit(v)
			v = next
		}
		l.mu.Unlock()
	}
}

// horizon returns a time by which every transaction, open or yet to begin, takes
// a record to have expired. A snapshot has its own shards, and needs no such care.
func (ls *lanes) horizon() int64 {
	now := time.Now().UnixNano()
	ls.each(func(v *visitor) {
		if v.pin == nil {
			now = min(now, v.now)
		}
	})
	return now
}

func (ls *lanes) closeSnapshots() {
	ls.each(func(v *visitor) {
		if v.pin != nil {
			v.leaveLocked()
		}
	})
}
