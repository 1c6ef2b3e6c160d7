package check_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/trace"
	"github.com/boltwork/boltwork/trace/check"
)

const secret = "a value that no trace may hold"

// shuffle commits a few random reads, scans and writes.
func shuffle(ctx context.Context, db *kv.DB, rng *rand.Rand) error {
	return db.Update(ctx, func(tx *kv.Tx) error {
		for range 3 { // a failure spoils tx, and Update reports it
			key := []byte{byte(rng.IntN(40))}
			switch near := kv.Between(key, []byte{key[0] + 6}); rng.IntN(8) {
			case 0:
				_ = tx.DeleteRange(near)
			case 1, 2:
				for range tx.Scan(near) {
					continue
				}
			case 3, 4, 5:
				_, _ = tx.Get(key)
			default:
				_ = tx.Put(key, []byte(secret))
			}
		}
		return nil
	})
}

func TestTracesOfARunningStorePass(t *testing.T) {
	for name, noSync := range map[string]bool{"durable": false, "NoSync": true} {
		t.Run(name, func(t *testing.T) {
			db, err := kv.Open(t.TempDir(), &kv.Options{NoSync: noSync})
			require.NoError(t, err)
			ctx, cancel := context.WithCancel(t.Context())
			var wg sync.WaitGroup
			defer func() {
				cancel()
				wg.Wait()
				assert.NoError(t, db.Close())
			}()
			for seed := range uint64(4) {
				wg.Go(func() {
					var err error
					for rng := rand.New(rand.NewPCG(seed, 0)); err == nil; {
						err = shuffle(ctx, db, rng)
					}
					assert.ErrorIs(t, err, context.Canceled)
				})
			}
			rng := rand.New(rand.NewPCG(4, 0))
			for range 20 {
				var buf bytes.Buffer
				require.NoError(t, db.Tracer().Start(&buf, trace.Options{Lossless: true}))
				require.NoError(t, errors.Join(shuffle(ctx, db, rng), shuffle(ctx, db, rng), db.Tracer().Stop()))
				report := mustCheck(t, buf.Bytes())
				require.Equal(t, check.OK, report.Verdict, report.String())
				require.Positive(t, report.Accesses)
				require.NotContains(t, buf.String(), secret)
			}
		})
	}
}
