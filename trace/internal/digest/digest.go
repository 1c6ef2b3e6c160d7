package digest

import (
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/boltwork/boltwork/trace"
)

// An owner is a transaction that has not ended.
type owner struct {
	Tx
	released  bool
	failure   trace.Flags // of its last wait
	queued    uint64      // the sublock that it last queued on
	wait      *openWait
	longest   Wait  // of its finished waits
	request   Range // its last
	stretches stretches
}

// A digester follows one trace. It takes the trace as it comes: a dump or a
// lossy recording has ends without beginnings, and the reverse.
type digester struct {
	sinks   []Sink
	now     time.Duration
	began   time.Duration // the first reading of the clock
	started bool          // began is set
	store   bool          // a commit or an abort follows each release
	closing bool

	owners  map[uint64]*owner
	ranges  map[uint64]Range // of the live sublocks
	queues  map[uint64]*queue
	leavers leavers
	holders holders
}

// Read passes each event in r to the sinks, and each transaction and wait as it
// ends; the unfinished ones come last. A trace that is cut short is digested as
// far as it goes, and is no error.
func Read(r io.Reader, sinks ...Sink) error {
	d := &digester{sinks: sinks, owners: map[uint64]*owner{}, ranges: map[uint64]Range{}, queues: map[uint64]*queue{}}
	for e, err := range trace.Read(r) {
		if errors.Is(err, trace.ErrCut) {
			break
		} else if err != nil {
			return err
		}
		d.now = max(d.now, e.Time)
		if !d.started && e.Flags&trace.Partial == 0 {
			d.began, d.started = d.now, true
		}
		for _, s := range sinks {
			s.Event(e)
		}
		d.lockEvent(e)
		d.txEvent(e)
	}
	d.finishWaits()
	for _, id := range slices.Sorted(maps.Keys(d.owners)) {
		d.finish(d.owners[id], Unfinished)
	}
	return nil
}

// owner returns an owner, adding one that began before the trace.
func (d *digester) owner(id uint64) *owner {
	o := d.owners[id]
	if o == nil {
		o = &owner{Tx: Tx{Owner: id, Begin: d.began}}
		d.owners[id] = o
	}
	return o
}

func (d *digester) party(id uint64, r Range) Party {
	p := Party{Owner: id, Range: r}
	if o := d.owners[id]; o != nil {
		p.Label = o.Label
	}
	return p
}

func (d *digester) txEvent(e *trace.Event) {
	switch e.Kind {
	case trace.Begin:
		o := d.owner(e.Owner)
		o.Begin, o.Label = d.now, e.Label
	case trace.Release:
		o := d.owner(e.Owner)
		o.Released, o.released = d.now, true
		if !d.store {
			d.finish(o, outcome(o.failure, Released))
		}
	case trace.Commit, trace.Abort:
		d.store = true
		o := d.owners[e.Owner]
		if o == nil {
			return // it took no lock, or released before the trace
		}
		if o.Seq = e.Seq; e.Kind == trace.Commit {
			d.finish(o, Committed)
		} else {
			d.finish(o, outcome(e.Flags|o.failure, RolledBack))
		}
	case trace.Open, trace.Sync, trace.IOBegin, trace.Hit:
		d.store = true
	case trace.Stop:
		d.closing = true
	default:
	}
}

func (d *digester) finish(o *owner, how Outcome) {
	d.endUntimedWait(o)
	if o.End, o.Outcome = d.now, how; !o.released {
		o.Released = d.now
	}
	delete(d.owners, o.Owner)
	for _, s := range d.sinks {
		s.Tx(&o.Tx)
	}
}

func (d *digester) lockEvent(e *trace.Event) {
	switch e.Kind {
	case trace.Create, trace.ListLock:
		d.ranges[e.Lock] = RangeOf(e)
	case trace.Put:
		delete(d.ranges, e.Lock)
	case trace.Request:
		d.owner(e.Owner).request = RangeOf(e)
	case trace.Acquire:
		if o := d.owner(e.Owner); e.Flags&trace.Undo == 0 {
			o.stretches.add(o.request)
		}
	case trace.Queue:
		d.owner(e.Owner).queued = e.Lock
	case trace.Wait:
		d.ranges[e.Lock] = RangeOf(e)
		d.beginWait(d.owner(e.Owner), e, d.now)
	case trace.Promote:
		d.promote(d.owner(e.Owner), e.Lock)
	case trace.Dequeue:
		d.leavers.add(leaver{d.owner(e.Owner), d.ranges[e.Lock]})
	case trace.LockTime:
		o := d.owner(e.Owner)
		if o.wait == nil { // it began before the trace
			d.beginWait(o, e, max(d.began, d.now-e.Waited))
		}
		o.failure = e.Flags
		d.endWait(o, outcome(e.Flags, Granted))
	case trace.ListHolder:
		d.listHolder(e)
	case trace.Deadlock:
		d.deadlock(e)
	default:
	}
}

func (d *digester) listHolder(e *trace.Event) {
	o := d.owner(e.Owner)
	o.Label = e.Label
	switch {
	case e.Flags&trace.Waiting != 0 && o.wait == nil:
		from := o.Begin
		if d.closing && o.queued == e.Lock {
			from = d.now // it queued within the trace and has yet to sleep
		}
		d.beginWait(o, e, from)
	case e.Flags&trace.Waiting != 0:
	case d.closing:
		d.holders.add(holder{d.party(o.Owner, d.ranges[e.Lock]), e.Mode})
	default:
		o.Locks++
	}
}

func (d *digester) deadlock(e *trace.Event) {
	dl := Deadlock{Time: d.now, Victim: e.Owner}
	for _, id := range e.Cycle {
		var wanted Range
		if o := d.owners[id]; o != nil {
			wanted = d.ranges[o.queued]
		}
		dl.Cycle = append(dl.Cycle, d.party(id, wanted))
	}
	d.owner(e.Owner).failure = trace.Victim
	for _, s := range d.sinks {
		s.Deadlock(&dl)
	}
}
