package check

import "github.com/boltwork/boltwork/trace"

// A cache follows the keys that have a sublock, for rule 7. A write from before
// the sublock does not matter, since the value is read under the lock.
//
// Keys enter the ordered index only when a range is written, which most traces
// never do.
type cache struct {
	keys      map[string]*cachedKey
	index     tree[*cachedKey]
	unindexed []*cachedKey
}

type cachedKey struct {
	span     span
	sublocks int
	filled   bool
	written  *trace.Event // its last write, if any

	slot int // in unindexed, until node is set
	node *node[*cachedKey]
}

// retain notes a new sublock on one key, which may already carry a value.
func (c *cache) retain(s span, filled bool) *cachedKey {
	k := c.keys[string(s.lo)]
	if k == nil {
		k = &cachedKey{span: s, filled: filled, slot: len(c.unindexed)}
		c.keys[string(s.lo)], c.unindexed = k, append(c.unindexed, k)
	}
	k.sublocks++
	return k
}

func (c *cache) release(k *cachedKey) {
	if k == nil {
		return
	}
	if k.sublocks--; k.sublocks > 0 {
		return
	}
	delete(c.keys, string(k.span.lo))
	if k.node != nil {
		c.index.remove(k.node)
		return
	}
	n := len(c.unindexed) - 1
	last := c.unindexed[n]
	c.unindexed[k.slot], last.slot = last, k.slot
	c.unindexed[n], c.unindexed = nil, c.unindexed[:n]
}

func (c *cache) write(s span, e *trace.Event) {
	if s.single() {
		if k := c.keys[string(s.lo)]; k != nil {
			k.written, k.filled = e, true
		}
		return
	}
	for _, k := range c.unindexed {
		k.node = new(node[*cachedKey])
		c.index.insert(k.node, k.span, k)
	}
	c.unindexed = nil
	for k := range c.index.overlapping(s) {
		k.written = e
	}
}

// use checks a fill or a hit.
func (c *cache) use(s span, e *trace.Event) *finding {
	k := c.keys[string(s.lo)]
	switch {
	case k == nil || !s.single():
		return broken(Freshness, "%s on %s, which has no sublock of its own to carry a value", e.Kind, s)
	case e.Kind == trace.Hit && !k.filled:
		return broken(Freshness, "hit on %s, which was never filled", s)
	case k.written != nil && e.Seq < k.written.Seq:
		return broken(Freshness, "the %s of owner %d has %s as of seq %d, but seq %d has written it since",
			e.Kind, e.Owner, s, e.Seq, k.written.Seq).showing(k.written)
	}
	k.filled = true
	return nil
}
