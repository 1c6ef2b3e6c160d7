package bucket_test

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/internal/fault"
	"github.com/boltwork/boltwork/internal/vfs"
	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/kv/bucket"
	"github.com/boltwork/boltwork/kv/bucket/boltfile"
	"github.com/boltwork/boltwork/kv/bucket/internal/buckettest"
)

var cutStride = flag.Int("stride", 16, "most steps from one power cut to the next; 1 tries every step")

// A generation spans several shards of such a store, and a few fill its memtable.
func crashOptions() *kv.Options { return &kv.Options{MemoryBudget: 128 << 10, ShardSize: 4 << 10} }

const generationKeys = 40

// replaceGeneration deletes the tree under a, and builds the nth in its place
// with every kind of write that a bucket has.
func replaceGeneration(ctx context.Context, db *kv.DB, n uint64) error {
	return bucket.Update(ctx, db, func(tx *bucket.Tx) error {
		if err := tx.DeleteBucket(a); err != nil && !errors.Is(err, bucket.ErrBucketNotFound) {
			return err
		}
		outer, err := tx.CreateBucket(a)
		moved, err2 := tx.CreateBucket(fmt.Append(nil, n))
		err = errors.Join(err, err2, outer.SetSequence(n))
		for i := range generationKeys {
			err = errors.Join(err, moved.Put(fmt.Appendf(nil, "%d/%02d", n, i), make([]byte, 200)))
		}
		return errors.Join(err, tx.MoveBucket(fmt.Append(nil, n), nil, outer))
	})
}

// recoveredGeneration requires that dir hold one whole generation and no other
// key, or nothing, which counts as 0.
func recoveredGeneration(t *testing.T, dir string) (n uint64) {
	t.Helper()
	db := must(kv.Open(dir, crashOptions()))
	defer db.Close()
	stored := buckettest.StoredKeys(t, db)
	if stored == 0 {
		return 0
	}
	require.Equal(t, 3+generationKeys, stored) // two headers and a sequence
	require.NoError(t, bucket.View(t.Context(), db, func(tx *bucket.Tx) error {
		n = tx.Bucket(a).Sequence()
		inner := tx.Bucket(a).Bucket(fmt.Append(nil, n))
		for i := range generationKeys {
			require.Len(t, inner.Get(fmt.Appendf(nil, "%d/%02d", n, i)), 200)
		}
		return nil
	}))
	return n
}

func TestPowerCutLeavesBucketsWhole(t *testing.T) {
	t.Logf("-seed %d", *modelSeed)
	// The first generation comes by way of an import.
	source, file := buckettest.Open(t, t.TempDir(), nil), filepath.Join(t.TempDir(), "file")
	require.NoError(t, replaceGeneration(t.Context(), source, 1))
	must(boltfile.Export(t.Context(), source, file, nil))

	disk := fault.NewDisk(t.TempDir())
	defer vfs.Substitute(disk.Root(), disk)()
	db := buckettest.Open(t, disk.Root(), crashOptions())
	acknowledged := []int{disk.Steps()} // for each generation, the steps taken by then
	must(boltfile.Import(t.Context(), db, file, nil))
	for n := uint64(2); n < 8; n++ {
		acknowledged = append(acknowledged, disk.Steps())
		require.NoError(t, replaceGeneration(t.Context(), db, n))
	}
	acknowledged = append(acknowledged, disk.Steps())
	require.NoError(t, db.Close())

	random := rand.New(rand.NewPCG(*modelSeed, 0))
	var least uint64
	for steps := acknowledged[0]; steps <= disk.Steps(); steps += 1 + random.IntN(*cutStride) {
		for int(least)+1 < len(acknowledged) && acknowledged[least+1] <= steps {
			least++
		}
		dir, cut := t.TempDir(), fault.PowerCuts[random.IntN(len(fault.PowerCuts))]
		must(disk.Crash(steps, cut, random, dir))
		require.Contains(t, []uint64{least, least + 1}, recoveredGeneration(t, dir), "%s after %d steps", cut, steps)
	}
}

const victimDir = "BUCKET_TEST_VICTIM_DIR"

func TestKillLeavesBucketsWhole(t *testing.T) {
	if dir := os.Getenv(victimDir); dir != "" {
		n := recoveredGeneration(t, dir)
		for db := must(kv.Open(dir, crashOptions())); ; {
			n++
			require.NoError(t, replaceGeneration(t.Context(), db, n))
			fmt.Println(n)
		}
	}
	dir := t.TempDir()
	for round := range 4 {
		victim := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		victim.Env = append(os.Environ(), victimDir+"="+dir)
		lines := bufio.NewScanner(must(victim.StdoutPipe()))
		require.NoError(t, victim.Start())
		var last uint64
		for count := 0; lines.Scan(); count++ {
			if last = must(strconv.ParseUint(lines.Text(), 10, 64)); count == 3*round {
				require.NoError(t, victim.Process.Kill())
			}
		}
		require.Error(t, victim.Wait())
		require.NotZero(t, last)
		require.Contains(t, []uint64{last, last + 1}, recoveredGeneration(t, dir))
	}
}
