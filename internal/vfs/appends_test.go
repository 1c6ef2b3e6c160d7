package vfs_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/internal/vfs"
)

func TestAppendsOfAnySizeKeepWhatIsBefore(t *testing.T) {
	const seed = 1
	t.Logf("seed %d", seed)
	source := rand.NewChaCha8([32]byte{seed})
	rng, path := rand.New(source), filepath.Join(t.TempDir(), "file")
	want := []byte("a header, written by another descriptor")
	require.NoError(t, os.WriteFile(path, want, vfs.FileMode))
	plain, err := vfs.OS{}.Open(path, 0)
	require.NoError(t, err)
	f := vfs.ForAppends(plain)
	defer f.Close()
	t.Logf("writing to a %T", f)

	for range 300 {
		size := []int{1 + rng.IntN(200), 4096 - len(want)%4096, 1 + rng.IntN(20_000), 1 + rng.IntN(1+rng.IntN(600_000))}[rng.IntN(4)]
		data := make([]byte, size)
		_, _ = source.Read(data)
		n, err := f.WriteAt(data, int64(len(want)))
		require.NoError(t, err)
		require.Equal(t, size, n)
		if want = append(want, data...); rng.IntN(5) == 0 { // zeros ahead, as the log writes them
			_, err = f.WriteAt(make([]byte, 1+rng.IntN(20_000)), int64(len(want)+rng.IntN(2)*(4096-len(want)%4096)))
			require.NoError(t, err)
		}
	}
	require.NoError(t, f.Sync())
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	require.True(t, bytes.HasPrefix(got, want))
	require.Empty(t, bytes.Trim(got[len(want):], "\x00"))
}
