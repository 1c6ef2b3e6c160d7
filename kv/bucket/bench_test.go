package bucket_test

import (
	"encoding/binary"
	"flag"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/kv/bucket"
	"github.com/boltwork/boltwork/kv/bucket/internal/buckettest"
)

var benchKeys = flag.Int("keys", 10_000, "keys in each store of the benchmarks")

var (
	benchName     = []byte("users")
	benchLocation = bucket.Path("users")
	benchValue    = make([]byte, 100)
)

// A client has a store of 8-byte keys: plain ones, or all in one bucket.
type client struct {
	*testing.B
	db  *kv.DB
	buf [8]byte
}

func newClient(b *testing.B, inBucket bool) *client {
	c := &client{B: b, db: buckettest.Open(b, b.TempDir(), nil)}
	if inBucket {
		update(b, c.db, func(tx *bucket.Tx) { must(tx.CreateBucket(benchName)) })
	}
	require.NoError(b, c.db.Load(b.Context(), func(yield func(kv.Record, error) bool) {
		for i := range *benchKeys {
			key := c.key(i)
			if inBucket {
				key = benchLocation.Key(key)
			}
			if !yield(kv.Record{Key: key, Value: benchValue}, nil) {
				return
			}
		}
	}))
	buckettest.StoredKeys(b, c.db) // which brings every page into memory
	return c
}

func (c *client) key(i int) []byte { return binary.BigEndian.AppendUint64(c.buf[:0], uint64(i)) }
func (c *client) anyKey() []byte   { return c.key(rand.IntN(*benchKeys - 50)) }

func (c *client) check(value []byte) {
	if len(value) != len(benchValue) {
		c.Fatalf("a value of %d bytes", len(value))
	}
}

// A job is one transaction, on plain keys and on a bucket.
type job struct {
	name   string
	write  bool
	plain  func(*client, kv.Reader, *kv.Tx)
	bucket func(*client, *bucket.Bucket)
}

func gets(name string, n int) job {
	return job{name, false, func(c *client, r kv.Reader, _ *kv.Tx) {
		for range n {
			value, _ := r.Get(c.anyKey())
			c.check(value)
		}
	}, func(c *client, b *bucket.Bucket) {
		for range n {
			c.check(b.Get(c.anyKey()))
		}
	}}
}

func puts(name string, n int) job {
	return job{name, true, func(c *client, _ kv.Reader, tx *kv.Tx) {
		for range n {
			_ = tx.Put(c.anyKey(), benchValue) // errors stick
		}
	}, func(c *client, b *bucket.Bucket) {
		for range n {
			if err := b.Put(c.anyKey(), benchValue); err != nil {
				c.Fatal(err)
			}
		}
	}}
}

func scans(name string, n int) job {
	return job{name, false, func(c *client, r kv.Reader, _ *kv.Tx) {
		for _, value := range r.Scan(kv.Between(c.anyKey(), nil), kv.Limit(n)) {
			c.check(value)
		}
	}, func(c *client, b *bucket.Bucket) {
		for _, value := range b.Scan(kv.Between(c.anyKey(), nil), kv.Limit(n)) {
			c.check(value)
		}
	}}
}

func (c *client) onPlainKeys(j job) error {
	if j.write {
		return c.db.Update(c.Context(), func(tx *kv.Tx) error { j.plain(c, tx, tx); return nil })
	}
	return c.db.View(c.Context(), func(s *kv.Snapshot) error { j.plain(c, s, nil); return nil })
}

func (c *client) onBucket(j job, open func(*bucket.Tx) *bucket.Bucket) error {
	fn := func(tx *bucket.Tx) error { j.bucket(c, open(tx)); return nil }
	if j.write {
		return bucket.Update(c.Context(), c.db, fn)
	}
	return bucket.View(c.Context(), c.db, fn)
}

// BenchmarkOverhead reports what a transaction costs on plain keys, and how much
// more in a bucket that is opened with Tx.Bucket or with Tx.At. The three take
// short turns, so that a change in the machine's speed falls on all alike.
func BenchmarkOverhead(b *testing.B) {
	plain, bucketed := newClient(b, false), newClient(b, true)
	byName := func(tx *bucket.Tx) *bucket.Bucket { return tx.Bucket(benchName) }
	byLocation := func(tx *bucket.Tx) *bucket.Bucket { return tx.At(benchLocation) }
	for _, j := range []job{gets("get-1", 1), gets("get-10", 10), scans("scan-50", 50), scans("scan-1000", 1000), puts("put-1", 1), puts("put-100", 100)} {
		b.Run(j.name, func(b *testing.B) {
			plain.B, bucketed.B = b, b
			ways := [...]func() error{
				func() error { return plain.onPlainKeys(j) },
				func() error { return bucketed.onBucket(j, byName) },
				func() error { return bucketed.onBucket(j, byLocation) },
			}
			const turn = 50
			var spent [len(ways)]time.Duration
			for b.Loop() {
				for _, i := range rand.Perm(len(ways)) {
					began := time.Now()
					for range turn {
						if err := ways[i](); err != nil {
							b.Fatal(err)
						}
					}
					spent[i] += time.Since(began)
				}
			}
			b.ReportMetric(float64(spent[0])/float64(turn*b.N), "ns/op")
			b.ReportMetric(100*float64(spent[1]-spent[0])/float64(spent[0]), "%-more-Bucket")
			b.ReportMetric(100*float64(spent[2]-spent[0])/float64(spent[0]), "%-more-At")
		})
	}
}

func BenchmarkDeleteBucket(b *testing.B) {
	for range b.N {
		b.StopTimer()
		c := newClient(b, true)
		b.StartTimer()
		update(b, c.db, func(tx *bucket.Tx) { require.NoError(b, tx.DeleteBucket(benchName)) })
	}
}
