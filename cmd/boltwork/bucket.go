package main

import (
	"fmt"
	"iter"

	"github.com/spf13/cobra"

	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/kv/bucket"
)

// A bucketPath names a bucket, after those around it.
type bucketPath []string

func (p *bucketPath) addFlag(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP((*[]string)(p), "bucket", "b", nil, "look in the bucket of this `name`; repeat it for a nested one")
}

// locate returns where the bucket is, or an error if there is none.
func (p bucketPath) locate(s *kv.Snapshot) (bucket.Location, error) {
	find := bucket.Read(s).Bucket
	for _, name := range p {
		b := find([]byte(name))
		if b == nil {
			return bucket.Location{}, fmt.Errorf("%w: %q", bucket.ErrBucketNotFound, name)
		}
		find = b.Bucket
	}
	return bucket.Path(p...), nil
}

// record returns the record of a key in the bucket, or with no path of a plain key.
func (p bucketPath) record(s *kv.Snapshot, key []byte) (kv.Record, error) {
	if len(p) == 0 {
		return s.Record(key)
	}
	at, err := p.locate(s)
	if err != nil {
		return kv.Record{}, err
	}
	r, err := s.Record(at.Key(key))
	if r.Key, r.Value = at.Entry(r); err == nil && r.Value == nil {
		err = fmt.Errorf("%q is a bucket, not a key", key)
	}
	return r, err
}

// entries yields the records in a range of a bucket's keys or, if nested is set,
// the names of the buckets there.
func entries(s *kv.Snapshot, at bucket.Location, keys kv.Range, nested bool, opts ...kv.ScanOption) iter.Seq[kv.Record] {
	stored := kv.Between(at.Key(keys.Start), at.Keys().End)
	if keys.End != nil {
		stored.End = at.Key(keys.End)
	}
	return func(yield func(kv.Record) bool) {
		for r := range s.Records(stored, opts...) {
			if r.Key, r.Value = at.Entry(r); (r.Value == nil) == nested && !yield(r) {
				return
			}
		}
	}
}
