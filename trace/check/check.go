package check

import (
	"errors"
	"fmt"
	"io"

	"github.com/boltwork/boltwork/trace"
)

// Trace checks the trace in r, which may be in either form. It returns an error
// if r cannot be read as a trace; the verdict is then Inconclusive. A trace that
// is merely cut short is Inconclusive with no error.
func Trace(r io.Reader) (Report, error) {
	c := newChecker()
	for e, err := range trace.Read(r) {
		if err != nil {
			c.conclude(gap("%v", err))
			if errors.Is(err, trace.ErrCut) {
				err = nil
			}
			return c.report, err
		}
		c.recent.add(e)
		if f := c.step(e); f != nil {
			c.conclude(f)
			return c.report, nil
		}
		c.report.Events++
	}
	c.report.Verdict = OK
	return c.report, nil
}

// A phase is a part of a trace.
type phase uint8

const (
	unstarted phase = iota
	opening         // in the first listing
	running
	closing // in the last listing
)

// A checker is the model that events are replayed against.
type checker struct {
	report Report
	phase  phase
	recent recent

	locks   map[uint64]*sublock
	owners  map[uint64]*owner
	granted [trace.EX + 1]tree[*holder] // by mode
	waiters map[*holder]struct{}
	listed  *sublock // the subject of the listing's holders

	cache cache
	log   log

	scratch []byte // the end of the current event's key
}

func newChecker() *checker {
	return &checker{
		locks:   map[uint64]*sublock{},
		owners:  map[uint64]*owner{},
		waiters: map[*holder]struct{}{},
		cache:   cache{keys: map[string]*cachedKey{}},
		log:     log{needs: map[uint64]*trace.Event{}},
	}
}

func (c *checker) step(e *trace.Event) *finding {
	if f := c.frame(e); f != nil {
		return f
	}
	switch e.Kind {
	case trace.Begin, trace.Request, trace.Acquire, trace.Release:
		return c.ownerEvent(e)
	case trace.Create:
		return c.create(e, trace.NL)
	case trace.Queue, trace.Wait, trace.DemoteRq, trace.StateChange, trace.Promote,
		trace.Convert, trace.Dequeue, trace.Put:
		return c.sublockEvent(e)
	case trace.Deadlock:
		return c.deadlock(e)
	case trace.IOBegin, trace.IOEnd, trace.Fill, trace.Hit:
		return c.access(e)
	case trace.Commit, trace.Abort:
		return c.finish(e)
	case trace.Open, trace.Sync, trace.Snapshot, trace.ShardWrite:
		return c.log.event(e)
	case trace.ListLock, trace.ListHolder:
		return c.listing(e)
	case trace.End:
		return c.end()
	default:
		return nil
	}
}

// frame applies rule 10: the events are all there, in the shape of a trace.
func (c *checker) frame(e *trace.Event) *finding {
	inListing := e.Kind == trace.ListLock || e.Kind == trace.ListHolder
	switch {
	case e.Kind == trace.Lost:
		return gap("%d events were lost at event %d, because the writer fell behind; record losslessly", e.Other, e.N)
	case e.Kind == trace.Start && e.Flags&trace.Partial != 0:
		return gap("this is a dump of the last moments, whose beginning was overwritten")
	case c.phase == unstarted && e.Kind != trace.Start:
		return gap("the trace has no start event")
	case e.N != c.report.Events:
		return gap("event %d stands where event %d was due; the trace has been filtered or edited", e.N, c.report.Events)
	case c.phase == unstarted:
		c.phase = opening
	case c.phase == closing && (inListing || e.Kind == trace.End):
	case c.phase == opening && (inListing || e.Kind == trace.Open):
	case c.phase == closing || inListing || e.Kind == trace.Start || e.Kind == trace.End:
		return gap("event %d, %s, is out of place", e.N, e.Kind)
	case e.Kind == trace.Stop:
		c.phase, c.listed = closing, nil
	default:
		c.phase = running
	}
	return nil
}

// A finding is a broken rule, with what to show about it.
type finding struct {
	rule   Rule
	reason string
	owners []uint64       // whose recent events to show
	locks  []uint64       // likewise
	events []*trace.Event // to show however old they are
}

func broken(rule Rule, format string, args ...any) *finding {
	return &finding{rule: rule, reason: fmt.Sprintf(format, args...)}
}

func gap(format string, args ...any) *finding { return broken(Wholeness, format, args...) }

// about adds the story of each holder to the finding.
func (f *finding) about(holders ...*holder) *finding {
	for _, h := range holders {
		f.owners = append(f.owners, h.owner.id)
		f.on(h.lock).showing(&h.changed)
	}
	return f
}

// on adds the story of a sublock to the finding.
func (f *finding) on(s *sublock) *finding {
	f.locks = append(f.locks, s.id)
	return f.showing(&s.created)
}

func (f *finding) showing(e *trace.Event) *finding {
	f.events = append(f.events, e)
	return f
}

func (c *checker) conclude(f *finding) {
	c.report.Rule, c.report.Reason = f.rule, f.reason
	if f.rule != Wholeness {
		c.report.Verdict, c.report.History = Violated, c.recent.history(f)
	}
}
