package boltfile

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"github.com/boltwork/boltwork/kv"
)

const samplePageSize = 1024

// sample returns a small file with a branch, an overflow page and inline buckets.
func sample(t testing.TB) []byte {
	path := filepath.Join(t.TempDir(), "sample")
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{PageSize: samplePageSize, NoSync: true, NoGrowSync: true})
	require.NoError(t, err)
	require.NoError(t, db.Update(func(tx *bbolt.Tx) error {
		outer, err := tx.CreateBucket([]byte("outer"))
		require.NoError(t, err)
		inner, err := outer.CreateBucket([]byte("inner"))
		require.NoError(t, err)
		_, err = tx.CreateBucket([]byte("empty"))
		for i := range 40 {
			err = errors.Join(err, outer.Put(fmt.Append(nil, "key", i), []byte("value")))
		}
		return errors.Join(err, inner.Put([]byte("k"), []byte("v")), outer.Put([]byte("z"), make([]byte, samplePageSize)))
	}))
	require.NoError(t, db.Close())
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

// shapeOf reads a file as an import does, and counts what is in it.
func shapeOf(t *testing.T, data []byte) (Counts, error) {
	src, err := newSource(bytes.NewReader(data), int64(len(data)))
	var im importer
	if err == nil {
		im.walker = src.walker()
		im.records(func(_ kv.Record, failure error) bool {
			err = failure
			return true
		})
	}
	if err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNotBolt) && !errors.Is(err, kv.ErrTooLarge) {
		t.Fatalf("an error of no category: %v", err)
	}
	return im.Counts, err
}

// With no checksums a changed value cannot be seen, but a lost key must be. The
// exception is a bucket that loses its flag: that is a well-formed file, in which
// bbolt too sees a value.
func TestNoChangedByteLosesAKeyUnseen(t *testing.T) {
	data := sample(t)
	want, err := shapeOf(t, data)
	require.NoError(t, err)
	require.EqualValues(t, 42, want.Keys)
	for at, was := range data {
		if was == 0 && at%samplePageSize >= 64 && bytes.Count(data[at-8:at], []byte{0}) == 8 {
			continue // padding
		}
		for _, now := range []byte{0, was ^ 1, was ^ 0x80} {
			data[at] = now
			got, err := shapeOf(t, data)
			unflagged := was == bucketFlag && now == 0 && at%elementSize == 0 && got.Buckets == want.Buckets-1
			if err == nil && !unflagged && (got.Keys != want.Keys || got.Buckets != want.Buckets) {
				t.Fatalf("with %#x at %d the file has %+v", now, at, got)
			}
		}
		data[at] = was
	}
}

func TestABranchThatPointsToItself(t *testing.T) {
	data := sample(t)
	for id := 2; id < len(data)/samplePageSize; id++ {
		if n := (node{data: data[id*samplePageSize:]}); n.flags() == branchPage {
			native.PutUint64(n.element(0)[8:], uint64(id))
		}
	}
	_, err := shapeOf(t, data)
	require.ErrorContains(t, err, "used twice")
}

func FuzzSource(f *testing.F) {
	f.Add(sample(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		if counts, err := shapeOf(t, data); err == nil {
			require.LessOrEqual(t, counts.Bytes, int64(len(data)))
		}
	})
}
