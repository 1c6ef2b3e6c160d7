package check

import "github.com/boltwork/boltwork/trace"

// access applies rule 6 to a transaction's I/O, and passes it on to the cache
// and the log.
func (c *checker) access(e *trace.Event) *finding {
	o := c.owner(e)
	if o.request == nil {
		o.settled = e.N
	}
	if e.Kind == trace.IOBegin {
		o.ioBegan = e.N
		return nil
	}
	s := c.spanOf(e)
	if f := c.covered(o, s, e); f != nil {
		return f
	}
	if e.Kind != trace.Fill {
		c.report.Accesses++
	}
	switch {
	case e.Kind != trace.IOEnd:
		c.log.saw(e)
		return c.cache.use(s, e)
	case e.Mode == trace.EX:
		written, kept := keep(e)
		c.cache.write(kept, &written)
		c.log.write(kept, &written)
	default:
		c.log.read(s, e.Owner)
	}
	return nil
}

func (c *checker) covered(o *owner, s span, e *trace.Event) *finding {
	mode, verb, began := trace.SH, "reads", e.N
	if e.Kind == trace.IOEnd {
		if e.Mode == trace.EX {
			mode, verb = trace.EX, "writes"
		}
		if o.ioBegan != 0 {
			began = o.ioBegan
		} else if o.whole {
			return broken(Coverage, "owner %d %s %s with no io_begin", o.id, verb, s)
		}
	}
	if k := c.cache.find(s); k != nil && k.newest.holders[o.id].covers(mode, began) {
		return nil // the usual case, without a search
	}
	if _, found := o.uncovered(s, mode, began); !found {
		return nil
	}
	if hole, found := o.uncovered(s, mode, e.N); found {
		return broken(Coverage, "owner %d %s %s, but holds no %s lock on %s", o.id, verb, s, mode, hole)
	}
	return broken(Coverage, "owner %d %s %s, but took its %s lock only after the I/O began", o.id, verb, s, mode)
}
