package bucket_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/kv/bucket"
	"github.com/boltwork/boltwork/kv/bucket/boltfile"
	"github.com/boltwork/boltwork/kv/bucket/internal/buckettest"
)

var (
	modelSeed = flag.Uint64("seed", 1, "seed of the random tests")
	modelTxs  = flag.Int("txs", 1500, "transactions in the test against bbolt")
)

// Keys and names share this small set, so that they collide. Some are prefixes of
// others, or look like the layout's own bytes. Few keys also keep each of bbolt's
// buckets on one page, beyond which its cursors go wrong after a delete.
var (
	modelKeys   = []string{"a", "ab", "b", "\x00", "\x01", "a\x01a", "\x03a", "\xff", strings.Repeat("long", 40)}
	modelValues = []string{"", "v", "other", "\xff\x00bkt", "\xff\x00bkt\x00", "\xff\x00bkt\x01", "\xff\x00bkt\x02x"}
)

// subject is what the two kinds of bucket have in common.
type subject[B, C any] interface {
	comparable
	buckettest.Bucket[B]
	Get(key []byte) []byte
	Delete(key []byte) error
	CreateBucket(name []byte) (B, error)
	CreateBucketIfNotExists(name []byte) (B, error)
	DeleteBucket(name []byte) error
	MoveBucket(name []byte, dst B) error
	ForEachBucket(func(name []byte) error) error
	NextSequence() (uint64, error)
	SetSequence(uint64) error
	Cursor() C
}

type subjectCursor interface {
	First() (key, value []byte)
	Last() (key, value []byte)
	Next() (key, value []byte)
	Prev() (key, value []byte)
	Seek([]byte) (key, value []byte)
	Delete() error
}

// A player makes random calls in one transaction, and notes the answers. Two
// with the same seed make the same calls for as long as the answers agree.
type player[B subject[B, C], C subjectCursor] struct {
	*rand.Rand
	root  B
	put   func(b B, key, value []byte) error
	notes []string
}

func (p *player[B, C]) note(what string, answers ...any) {
	p.notes = append(p.notes, what+fmt.Sprintf(" %#v", answers))
}

func (p *player[B, C]) key() []byte { return []byte(modelKeys[p.IntN(len(modelKeys))]) }

func message(err error) string { return fmt.Sprint(err) }

// wander returns a random bucket, and its path.
func (p *player[B, C]) wander() (b B, path []string) {
	b = p.root
	for range p.IntN(12) {
		var none B
		name := p.key()
		if nested := b.Bucket(name); nested != none && len(path) < 4 {
			b, path = nested, append(path, string(name))
		}
	}
	p.note("in", path)
	return b, path
}

func (p *player[B, C]) play() []string {
	if p.IntN(10) == 0 {
		p.move() // alone, since bbolt forgets what the transaction did in a bucket that it moves
		return p.notes
	}
	for range 1 + p.IntN(4) {
		b, path := p.wander()
		for range 1 + p.IntN(4) {
			if len(path) == 0 || p.IntN(4) == 0 {
				p.nest(b, len(path) == 0)
			} else {
				p.use(b)
			}
		}
	}
	return p.notes
}

func (p *player[B, C]) move() {
	src, from := p.wander()
	dst, to := p.wander()
	name := p.key()
	from = append(from, string(name))
	if len(to) < len(from) || !slices.Equal(to[:len(from)], from) { // bbolt loses a bucket that is moved into itself
		p.note("MoveBucket", name, message(src.MoveBucket(name, dst)))
	}
}

func (p *player[B, C]) nest(b B, top bool) {
	name := p.key()
	switch n := p.IntN(12); {
	case n < 3:
		_, err := b.CreateBucket(name[:len(name)*min(p.IntN(10), 1)])
		p.note("CreateBucket", name, message(err))
	case n < 8:
		_, err := b.CreateBucketIfNotExists(name)
		p.note("CreateBucketIfNotExists", name, message(err))
	case n < 10 && (!top || p.IntN(8) == 0):
		p.note("DeleteBucket", name, message(b.DeleteBucket(name)))
	default:
		p.note("ForEachBucket", message(b.ForEachBucket(func(name []byte) error {
			p.note("bucket", name)
			return nil
		})))
	}
}

func (p *player[B, C]) use(b B) {
	key := p.key()
	if p.IntN(30) == 0 {
		key = nil
	}
	switch n := p.IntN(14); {
	case n < 4:
		p.note("Put", key, message(p.put(b, key, []byte(modelValues[p.IntN(len(modelValues))]))))
	case n < 6:
		p.note("Get", key, b.Get(key))
	case n < 8:
		p.note("Delete", key, message(b.Delete(key)))
	case n == 8:
		next, err := b.NextSequence()
		p.note("NextSequence", next, message(err))
	case n == 9:
		p.note("SetSequence", message(b.SetSequence(-uint64(p.IntN(3)))), b.Sequence())
	case n == 10:
		p.note("ForEach", buckettest.Dump(b))
	default:
		p.roam(b.Cursor())
	}
}

// roam ends where the two are known to differ: off either end, and after Delete.
func (p *player[B, C]) roam(c C) {
	moves := []func() ([]byte, []byte){c.First, c.Last, func() ([]byte, []byte) { return c.Seek(p.key()) }, c.Next, c.Next, c.Prev, c.Prev}
	for choices := 3; ; choices = len(moves) {
		move := p.IntN(choices)
		key, value := moves[move]()
		if p.note("cursor", move, key, value); key == nil {
			return
		}
		if p.IntN(10) == 0 {
			p.note("cursor Delete", message(c.Delete()))
			return
		}
	}
}

var errRollback = errors.New("roll back")

func TestAgainstBbolt(t *testing.T) {
	t.Logf("-seed %d", *modelSeed)
	dir, opts := t.TempDir(), &kv.Options{NoSync: true, MemoryBudget: 128 << 10, ShardSize: 8 << 10}
	db := buckettest.Open(t, dir, opts)
	model, err := bbolt.Open(filepath.Join(t.TempDir(), "model"), 0o600, &bbolt.Options{NoSync: true, PageSize: 16 << 10})
	require.NoError(t, err)
	defer model.Close()

	for n := range *modelTxs {
		random := func() *rand.Rand { return rand.New(rand.NewPCG(*modelSeed, uint64(n))) }
		var outcome error
		if n%7 == 3 {
			outcome = errRollback
		}
		var want, got []string
		require.Equal(t, outcome, model.Update(func(tx *bbolt.Tx) error {
			p := player[*bbolt.Bucket, *bbolt.Cursor]{Rand: random(), root: tx.Cursor().Bucket(), put: (*bbolt.Bucket).Put}
			want = p.play()
			return outcome
		}))
		require.Equal(t, outcome, bucket.Update(t.Context(), db, func(tx *bucket.Tx) error {
			p := player[*bucket.Bucket, *bucket.Cursor]{Rand: random(), root: tx.At(bucket.Path())}
			p.put = func(b *bucket.Bucket, key, value []byte) error { return b.Put(key, value) }
			got = p.play()
			return outcome
		}))
		require.Equal(t, want, got, "transaction %d", n)

		if n%250 == 249 {
			require.NoError(t, db.Close())
			db = buckettest.Open(t, dir, opts)
			requireSame(t, model, db)
		}
		if n%500 == 499 {
			dir = t.TempDir()
			db = throughFile(t, db, buckettest.Open(t, dir, opts))
			requireSame(t, model, db)
		}
	}
}

func requireSame(t *testing.T, model *bbolt.DB, db *kv.DB) {
	t.Helper()
	require.NoError(t, model.View(func(tx *bbolt.Tx) error {
		want := buckettest.Dump(tx.Cursor().Bucket())
		require.NotEmpty(t, want)
		require.Equal(t, want, buckettest.Contents(t, db))
		return nil
	}))
}

// throughFile moves a store's buckets to another. The export fails on any key
// that a deleted bucket has left behind.
func throughFile(t *testing.T, from, to *kv.DB) *kv.DB {
	t.Helper()
	path := filepath.Join(t.TempDir(), "export")
	_, err := boltfile.Export(t.Context(), from, path, nil)
	require.NoError(t, err)
	_, err = boltfile.Import(t.Context(), to, path, nil)
	require.NoError(t, err)
	return to
}
