package check

import "github.com/boltwork/boltwork/trace"

// A log follows what is durable, for rule 9. It works out for itself which
// commit a transaction must wait for, from what it wrote and read. Deletes count
// only through the Seq of a fill or a hit: one that found nothing to delete makes
// no difference to a scan, and the trace does not say which did.
type log struct {
	durable uint64
	noSync  bool
	synced  trace.Event // the last to raise durable

	unsynced tree[*trace.Event]      // the stored values above durable
	order    []*node[*trace.Event]   // the same, oldest first
	needs    map[uint64]*trace.Event // by owner, the newest commit that it made or saw
}

func (l *log) event(e *trace.Event) *finding {
	switch {
	case e.Kind == trace.Open:
		*l = log{noSync: e.Flags&trace.NoSync != 0, needs: map[uint64]*trace.Event{}}
		l.sync(e)
	case e.Kind == trace.Sync:
		l.sync(e)
	case e.Seq <= l.durable:
	case e.Kind == trace.ShardWrite:
		return l.early("seq %d is written to a shard", e.Seq)
	case !l.noSync:
		return l.early("seq %d is shown to a snapshot", e.Seq)
	}
	return nil
}

func (l *log) sync(e *trace.Event) {
	if e.Seq >= l.durable {
		l.durable, l.synced = e.Seq, e.Clone()
	}
	for len(l.order) > 0 && l.order[0].value.Seq <= l.durable {
		l.unsynced.remove(l.order[0])
		l.order[0], l.order = nil, l.order[1:]
	}
}

func (l *log) early(format string, args ...any) *finding {
	return broken(Durability, format+", but the log is synced only to seq %d", append(args, l.durable)...).showing(&l.synced)
}

func (l *log) write(s span, e *trace.Event) {
	if l.noSync || e.Seq <= l.durable || s.empty() {
		return
	}
	if l.need(e.Owner, e); e.Flags&trace.Stored != 0 {
		n := new(node[*trace.Event])
		l.unsynced.insert(n, s, e)
		l.order = append(l.order, n)
	}
}

// saw notes the commit that a fill or a hit has its answer from.
func (l *log) saw(e *trace.Event) {
	if !l.noSync && e.Seq > l.durable {
		kept := e.Clone()
		l.need(e.Owner, &kept)
	}
}

func (l *log) read(s span, owner uint64) {
	if !s.empty() {
		for write := range l.unsynced.overlapping(s) {
			l.need(owner, write)
		}
	}
}

func (l *log) need(owner uint64, write *trace.Event) {
	if old := l.needs[owner]; old == nil || old.Seq < write.Seq {
		l.needs[owner] = write
	}
}

// finish checks a commit or an abort. An abort need not have waited: it may be
// retried, or be the report of a failed sync.
func (c *checker) finish(e *trace.Event) *finding {
	l := &c.log
	write := l.needs[e.Owner]
	delete(l.needs, e.Owner)
	switch {
	case l.noSync:
	case e.Seq > l.durable:
		return l.early("the %s of owner %d is acknowledged at seq %d", e.Kind, e.Owner, e.Seq).showing(write)
	case e.Kind == trace.Commit && write != nil && write.Seq > l.durable:
		return l.early("the commit of owner %d is acknowledged and depends on seq %d", e.Owner, write.Seq).showing(write)
	}
	return c.retire(e)
}
