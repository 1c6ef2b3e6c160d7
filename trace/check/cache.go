package check

import "github.com/boltwork/boltwork/trace"

// A cache follows the keys that have a sublock, for rule 7. A write from before
// the sublock does not matter, since the value is read under the lock.
type cache struct {
	keys  map[string]*cachedKey
	index tree[*cachedKey] // searched only when a range is written
}

type cachedKey struct {
	node[*cachedKey]
	sublocks int
	newest   *sublock
	filled   bool
	written  *trace.Event // its last write, if any
}

// retain notes a new sublock on one key, which may already carry a value.
func (c *cache) retain(s *sublock, filled bool) *cachedKey {
	k := c.keys[string(s.span.lo)]
	if k == nil {
		k = &cachedKey{filled: filled}
		c.keys[string(s.span.lo)] = k
		c.index.insert(&k.node, s.span, k)
	}
	k.newest = s
	k.sublocks++
	return k
}

func (c *cache) release(k *cachedKey) {
	if k == nil {
		return
	}
	if k.sublocks--; k.sublocks == 0 {
		delete(c.keys, string(k.lo))
		c.index.remove(&k.node)
	}
}

// find returns the entry of s, or nil unless s is one key that has a sublock.
func (c *cache) find(s span) *cachedKey {
	if !s.single() {
		return nil
	}
	return c.keys[string(s.lo)]
}

func (c *cache) write(s span, e *trace.Event) {
	if k := c.find(s); k != nil {
		k.written, k.filled = e, true
	} else if !s.single() && !s.empty() {
		for k := range c.index.overlapping(s) {
			k.written = e
		}
	}
}

// use checks a fill or a hit.
func (c *cache) use(s span, e *trace.Event) *finding {
	k := c.find(s)
	switch {
	case k == nil:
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
