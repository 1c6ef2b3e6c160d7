package kvds

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/ipfs/go-datastore/query"

	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/kv"
)

// A reader is a kv.Tx or a kv.Snapshot.
type reader interface {
	Record(key []byte) (kv.Record, error)
	Records(r kv.Range, opts ...kv.ScanOption) iter.Seq[kv.Record]
	Err() error
}

// One scan reads a page of at most this many records, and stops at this many bytes.
const (
	pageRecords = 256
	pageBytes   = 1 << 20
)

// A search runs a query, a page at a time. Each page is a scan of its own:
// iter.Pull would leave a goroutine behind results that are never closed.
type search struct {
	plan   // its span shrinks to what is still to be read
	reader reader
	query  query.Query
	skip   int // what is left of the offset
	wanted int // what is left of the limit
	ended  bool
}

func newSearch(r reader, q query.Query) (*search, error) {
	if q.Offset < 0 || q.Limit < 0 {
		return nil, fmt.Errorf("%w: offset %d or limit %d is negative", kv.ErrInvalid, q.Offset, q.Limit)
	}
	s := &search{plan: planFor(q), reader: r, query: q, skip: q.Offset, wanted: cmp.Or(q.Limit, math.MaxInt)}
	s.ended = s.span.Empty()
	return s, nil
}

// stream returns results that are read as they are asked for. It calls release,
// unless that is nil, once it needs r no more.
func stream(ctx context.Context, r reader, q query.Query, release func() error) (query.Results, error) {
	if release == nil {
		release = func() error { return nil }
	}
	var page []query.Entry
	s, err := newSearch(r, q)
	if err == nil {
		page, err = s.next(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, release())
	}
	next := func() (query.Result, bool) {
		if err != nil {
			return query.Result{}, false // it has been reported
		}
		if len(page) == 0 {
			page, err = s.next(ctx)
		}
		if len(page) == 0 {
			_ = release() // Results.Rest does not close after an error
			return query.Result{Error: err}, err != nil
		}
		e := page[0]
		page = page[1:]
		return query.Result{Entry: e}, true
	}
	return query.ResultsFromIterator(q, query.Iterator{Next: next, Close: release}), nil
}

func (s *search) all(ctx context.Context) (entries []query.Entry, err error) {
	for {
		page, err := s.next(ctx)
		if len(page) == 0 {
			return entries, err
		}
		entries = append(entries, page...)
	}
}

// next returns some more of the results, or none at their end or with an error.
func (s *search) next(ctx context.Context) (page []query.Entry, err error) {
	for len(page) == 0 && !s.ended && s.wanted > 0 {
		// What is to be sorted must all be read first.
		for more := true; more; more = s.orders != nil && !s.ended {
			if page, err = s.scan(ctx, page); err != nil {
				return nil, err
			}
		}
		if s.orders != nil {
			query.Sort(s.orders, page)
		}
		skipped := min(s.skip, len(page))
		page, s.skip = page[skipped:], s.skip-skipped
		page = page[:min(s.wanted, len(page))]
		s.wanted -= len(page)
	}
	if s.query.KeysOnly {
		for i := range page {
			page[i].Value = nil
		}
	}
	return page, nil
}

// scan appends the matches among the next page of records.
func (s *search) scan(ctx context.Context, matches []query.Entry) ([]query.Entry, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	limit := pageRecords
	if s.filters == nil && s.orders == nil {
		// A transaction then locks no more than the query needs.
		limit = min(limit, min(s.skip, limit)+min(s.wanted, limit))
	}
	opts := []kv.ScanOption{kv.Limit(limit)}
	if s.reverse {
		opts = append(opts, kv.Reverse)
	}
	if !s.values {
		opts = append(opts, kv.KeysOnly)
	}
	var last []byte
	count, size := 0, 0
	for r := range s.reader.Records(s.span, opts...) {
		if e := s.entry(r); s.passes(e) {
			matches = append(matches, e)
		}
		last, count, size = r.Key, count+1, size+len(r.Key)+len(r.Value)
		if size >= pageBytes {
			break
		}
	}
	if s.reverse {
		s.span.End = last
	} else {
		s.span.Start = keys.Next(last)
	}
	s.ended = count < limit && size < pageBytes || s.span.Empty()
	return matches, s.reader.Err()
}

func (s *search) entry(r kv.Record) query.Entry {
	e := query.Entry{Key: string(r.Key), Value: r.Value, Size: -1}
	if s.values {
		e.Size = len(r.Value)
	}
	if s.query.ReturnExpirations {
		e.Expiration = r.Expires
	}
	return e
}
