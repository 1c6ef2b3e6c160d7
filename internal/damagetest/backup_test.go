package damagetest

import (
	"bytes"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/internal/archive"
	"github.com/boltwork/boltwork/internal/batch"
	"github.com/boltwork/boltwork/kv"
)

// backedUp returns the records of a whole backup.
func backedUp(t testing.TB, stream io.Reader) (all []kv.Record) {
	t.Helper()
	in, err := archive.NewReader(stream)
	require.NoError(t, err)
	for {
		ops, err := in.Next()
		if err != nil {
			require.ErrorIs(t, err, io.EOF)
			return all
		}
		ops = slices.Clone(ops)
		for op := new(batch.Op); ops.Next(op); {
			r := kv.Record{Key: op.Key, Value: op.Value}
			if op.Number != 0 {
				r.Expires = time.Unix(0, op.Number)
			}
			if op.Kind == batch.Put {
				all = append(all, r)
			}
		}
	}
}

func TestRestoreRefusesDamage(t *testing.T) {
	closed, _, _ := stores(t)
	var stream bytes.Buffer
	require.NoError(t, open(t, closed.image.write(t), options()).Backup(t.Context(), &stream))
	good, rng := stream.Bytes(), rand.New(rand.NewPCG(*firstSeed, 0))
	bad := [][]byte{nil, good[:5], good[:16], good[:len(good)-12], good[:len(good)-1], append(slices.Clone(good), 0), []byte("name,price\n")}
	for range 3 * *trials {
		at := rng.IntN(len(good))
		flipped := slices.Clone(good)
		flipped[at] ^= 1 << rng.IntN(8)
		bad = append(bad, flipped, good[:at], slices.Delete(slices.Clone(good), at, at+1))
	}

	empty := t.TempDir()
	require.NoError(t, open(t, empty, nil).Close())
	for i, data := range bad {
		dir := filepath.Join(t.TempDir(), "new")
		require.ErrorIs(t, kv.Restore(t.Context(), dir, bytes.NewReader(data)), kv.ErrCorrupt, "seed %d, stream %d", *firstSeed, i)
		require.NoDirExists(t, dir)
	}
	require.ErrorIs(t, kv.Restore(t.Context(), empty, bytes.NewReader(good[:len(good)-1])), kv.ErrCorrupt)
	db := open(t, empty, nil)
	require.Empty(t, contents(t, db))
	require.Empty(t, db.Sequences())
	require.NoError(t, db.Close())

	require.NoError(t, kv.Restore(t.Context(), empty, bytes.NewReader(good)))
	require.True(t, slices.EqualFunc(closed.base.sorted(), contents(t, open(t, empty, nil)).sorted(), same))
}
