package rangelock

import (
	"cmp"
	"slices"
	"sync/atomic"
)

// A shape says how an extent is spelled.
type shape uint8

const (
	oneKey  shape = iota // Start alone
	bounded              // Start and End
	endless              // Start and no End
)

func shapeOf(r Range) shape {
	switch {
	case r.End == nil:
		return endless
	case r.IsSingle():
		return oneKey
	}
	return bounded
}

// A sublock is the lock on one exact extent inside one table, shared by every
// top lock that has a piece with that extent, and cached when none has. The
// table's mutex guards it.
//
// Its state is at least the mode of every granted holder, and changes only when
// there is none. Its permit is the strongest mode that may be granted without a
// search; a permit below the state is a pending demote, flag D. Its claim is the
// strongest of its permit and its holders' modes, granted or waiting.
//
// Invariant: a sublock's permit is compatible with the claim of every other
// sublock that overlaps it. A value is cached only under a permit.
type sublock struct {
	// buf holds Start and End or, for a key, the key and a zero byte that makes its
	// End. The cached value lies past its length: one object for the garbage collector.
	buf     []byte
	chain   *sublock // next in the hash bucket
	granted queue    // flag H: one EX holder, or any number of SH
	waiting [2]queue // flag W: SH and EX holders, each in ticket order
	node    *node    // its place in a tree of claims, if it is in one
	hotNode *node    // its place in the tree of hot ranges, if it is in it

	id         uint64
	seq        uint64 // with expiry and found, the rest of the cached value
	expiry     int64
	startLen   int
	extentLen  int
	hash       uint32
	chainMarks uint32 // see bucket.filter
	position   int32  // its place among the unsorted keys, if it is filed without a node
	charged    int32  // bytes charged to the budget

	valueLen  uint16 // at most maxCachedBytes
	shape     shape
	state     Mode
	permit    Mode
	filed     Mode  // the claim under which the index has it
	points    uint8 // sweeps to go until eviction
	heat      uint8 // how much its readers have tended to write
	locked    bool  // flag l: the state is changing
	hasValue  bool
	found     bool
	straddles bool // it holds up a split
}

func (s *sublock) extent() Range {
	r := Range{Start: s.buf[:s.startLen]}
	switch s.shape {
	case oneKey:
		r.End = s.buf[:s.extentLen]
	case bounded:
		r.End = s.buf[s.startLen:s.extentLen]
	}
	return r
}

func (s *sublock) queue(m Mode) *queue { return &s.waiting[m-Shared] }

func (s *sublock) hasWaiters() bool { return s.waiting[0].head != nil || s.waiting[1].head != nil }

func (s *sublock) inUse() bool { return s.granted.head != nil || s.hasWaiters() }

func (s *sublock) demoting() bool { return s.permit < s.state }

func (s *sublock) claim() Mode {
	first := s.granted.head
	switch {
	case s.permit == Exclusive, s.queue(Exclusive).head != nil:
		return Exclusive
	case first != nil:
		return first.mode
	case s.queue(Shared).head != nil:
		return Shared
	}
	return s.permit
}

// holderOf returns o's granted holder, or nil. Either list would tell; walking
// both in step costs only the shorter. It must run on o's goroutine.
func (s *sublock) holderOf(o *Owner) *holder {
	h := s.granted.head
	for i := len(o.held) - 1; h != nil && i >= 0; h, i = s.granted.after(h), i-1 {
		if h.owner == o {
			return h
		}
		if o.held[i].sub == s {
			return o.held[i]
		}
	}
	return nil
}

// opponent returns a granted holder of another owner that conflicts with h, or nil.
func (s *sublock) opponent(h *holder) *holder {
	g := s.granted.head
	if g != nil && g.owner == h.owner {
		g = s.granted.after(g)
	}
	if g != nil && g.mode.conflicts(h.mode) {
		return g
	}
	return nil
}

// holders yields the granted holders, then the waiting ones. They are the
// sublock's list of parents.
func (s *sublock) holders(yield func(*holder) bool) {
	for _, q := range [...]queue{s.granted, s.waiting[0], s.waiting[1]} {
		for h := q.head; h != nil; h = q.after(h) {
			if !yield(h) {
				return
			}
		}
	}
}

func (s *sublock) info() LockInfo {
	info := LockInfo{Range: s.extent().Clone(), State: s.state, Demoting: s.demoting()}
	var waiting []*holder
	for h := range s.holders {
		if h.waiting {
			waiting = append(waiting, h)
		} else {
			info.Holders = append(info.Holders, h.info())
		}
	}
	slices.SortFunc(waiting, func(a, b *holder) int { return cmp.Compare(a.ticket(), b.ticket()) })
	for _, h := range waiting {
		info.Waiters = append(info.Waiters, h.info())
	}
	return info
}

// A holder ties a piece of a top lock to its sublock. The mutex of table guards
// it, except that only the owner's goroutine touches the flags of a granted one.
type holder struct {
	owner      *Owner
	table      atomic.Pointer[table]
	sub        *sublock // nil once released
	prev, next *holder
	watchers   *waiter // the waiters to look at when this holder leaves
	mode       Mode
	waiting    bool
	holderFlags
}

type holderFlags struct {
	key      bool // it was taken on one key, whose sublock no split changes
	first    bool // flag f: granted alone, and yet to fill the value
	hasValue bool // the value in the sublock's buffer is this holder's to read
	cached   bool // the sublock had points at the grant, so it may take a value
	sealed   bool // the owner also has an Exclusive range lock here, so no value counts
	read     bool // taken for an adaptive read
	wrote    bool // the owner went on to ask for Exclusive here
}

func (h *holder) ticket() uint64 { return h.owner.wait.ticket }

func (h *holder) info() HolderInfo {
	return HolderInfo{
		Owner: h.owner.id, Label: h.owner.label,
		Range: h.sub.extent().Clone(), Mode: h.mode, Waiting: h.waiting,
	}
}

// A queue is a circular list of holders.
type queue struct{ head *holder }

func (q *queue) push(h *holder) {
	if q.head == nil {
		q.head, h.prev, h.next = h, h, h
		return
	}
	h.prev, h.next = q.head.prev, q.head
	h.prev.next, h.next.prev = h, h
}

func (q *queue) remove(h *holder) {
	if h.next == h {
		q.head = nil
		return
	}
	h.prev.next, h.next.prev = h.next, h.prev
	if q.head == h {
		q.head = h.next
	}
}

func (q *queue) after(h *holder) *holder {
	if h.next == q.head {
		return nil
	}
	return h.next
}

func (q *queue) before(h *holder) *holder {
	if h == q.head {
		return nil
	}
	return h.prev
}
