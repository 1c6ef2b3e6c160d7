package kvds

import (
	ds "github.com/ipfs/go-datastore"
	"github.com/ipfs/go-datastore/query"

	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/kv"
)

// A plan divides a query between the store's scan and the work left after it.
type plan struct {
	span    kv.Range
	reverse bool
	values  bool           // the scan must read them
	filters []query.Filter // those that span does not settle
	orders  []query.Order  // nil if the scan's order is the query's
}

func planFor(q query.Query) plan {
	p := plan{span: kv.All(), values: !q.KeysOnly || q.ReturnsSizes}
	// A prefix is a whole path: /a holds /a/b, but neither /a nor /ab.
	if prefix := ds.NewKey(q.Prefix).String(); prefix != "/" {
		p.span = kv.Prefix([]byte(prefix + "/"))
	}
	for _, f := range q.Filters {
		if r, ok := rangeOf(f); ok {
			p.span = p.span.Intersect(r)
			continue
		}
		_, byKey := f.(query.FilterKeyCompare)
		p.filters, p.values = append(p.filters, f), p.values || !byKey
	}
	if len(q.Orders) > 0 {
		switch q.Orders[0].(type) { // keys are unique, so no order after one by key matters
		case query.OrderByKey, *query.OrderByKey:
		case query.OrderByKeyDescending, *query.OrderByKeyDescending:
			p.reverse = true
		default:
			p.orders, p.values = q.Orders, true
		}
	}
	return p
}

// rangeOf returns the keys that f passes, if they are one range that kv takes.
func rangeOf(f query.Filter) (kv.Range, bool) {
	switch f := f.(type) {
	case query.FilterKeyPrefix:
		return kv.Prefix([]byte(f.Prefix)), len(f.Prefix) < kv.MaxKeySize
	case query.FilterKeyCompare:
		key, fits := []byte(f.Key), len(f.Key) < kv.MaxKeySize
		switch f.Op {
		case query.Equal:
			return kv.Key(key), fits
		case query.GreaterThan:
			return kv.Range{Start: keys.Next(key)}, fits
		case query.GreaterThanOrEqual:
			return kv.Range{Start: key}, fits
		case query.LessThan:
			return kv.Range{End: key}, fits
		case query.LessThanOrEqual:
			return kv.Range{End: keys.Next(key)}, fits
		}
	}
	return kv.Range{}, false
}

func (p *plan) passes(e query.Entry) bool {
	for _, f := range p.filters {
		if !f.Filter(e) {
			return false
		}
	}
	return true
}
