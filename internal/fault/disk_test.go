package fault

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"github.com/boltwork/boltwork/internal/vfs"
)

func create(t *testing.T, d *Disk, name string) vfs.File {
	f, err := d.Open(filepath.Join(d.Root(), name), os.O_CREATE)
	require.NoError(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func put(t *testing.T, f vfs.File, offset int64, text string) {
	_, err := f.WriteAt([]byte(text), offset)
	require.NoError(t, err)
}

// outcomes returns every different thing that a file was after many crashes.
func outcomes(t *testing.T, d *Disk, c Crash, name string) []string {
	seen, random := make(map[string]bool), rand.New(rand.NewPCG(1, 1))
	for range 40 {
		next, err := d.Crash(d.Steps(), c, random, t.TempDir())
		require.NoError(t, err)
		require.NoError(t, next.Audit())
		data, err := os.ReadFile(filepath.Join(next.Root(), name))
		if err != nil {
			data = []byte("missing")
		}
		seen[string(data)] = true
	}
	return slices.Sorted(maps.Keys(seen))
}

func TestNamesAndContentsAreSyncedApart(t *testing.T) {
	d := NewDisk(t.TempDir())
	f := create(t, d, "f")
	put(t, f, 0, "..")
	assert.Equal(t, []string{""}, outcomes(t, d, KeepNames, "f"))
	require.NoError(t, f.Sync())
	assert.Equal(t, []string{"missing"}, outcomes(t, d, LoseAll, "f"))
	require.NoError(t, d.SyncDir(d.Root()))

	put(t, f, 0, "a")
	put(t, f, 1, "b")
	for c, want := range map[Crash][]string{
		Kill: {"ab"}, LoseAll: {".."}, KeepNewest: {".b"}, LoseOne: {".b", "a."}, Tear: {"..", ".b", "a.", "ab"},
	} {
		assert.Equal(t, want, outcomes(t, d, c, "f"), c)
	}

	killed, err := d.Crash(d.Steps(), Kill, nil, t.TempDir())
	require.NoError(t, err)
	assert.Equal(t, []string{".."}, outcomes(t, killed, LoseAll, "f"), "a kill syncs nothing")
}

func TestWriteTears(t *testing.T) {
	d := NewDisk(t.TempDir())
	f := create(t, d, "f")
	require.NoError(t, d.SyncDir(d.Root()))
	put(t, f, 0, string(bytes.Repeat([]byte("x"), 2*sectorSize)))
	assert.Contains(t, outcomes(t, d, Tear, "f"), string(make([]byte, sectorSize))+string(bytes.Repeat([]byte("x"), sectorSize)))
}

func TestFileGoesWithItsDirectory(t *testing.T) {
	d := NewDisk(t.TempDir())
	require.NoError(t, d.Mkdir(filepath.Join(d.Root(), "sub")))
	require.NoError(t, vfs.WriteFile(d, filepath.Join(d.Root(), "sub", "f"), []byte("x")))
	assert.Equal(t, []string{"missing"}, outcomes(t, d, LoseAll, "sub/f"))
	require.NoError(t, d.SyncDir(d.Root()))
	assert.Equal(t, []string{"x"}, outcomes(t, d, Tear, "sub/f"))
}

func TestSecondSyncSavesNothing(t *testing.T) {
	d := NewDisk(t.TempDir())
	f := create(t, d, "f")
	require.NoError(t, d.SyncDir(d.Root()))
	put(t, f, 0, "x")
	d.SetHook(func(Call) error { return syscall.EIO })
	require.ErrorIs(t, f.Sync(), syscall.EIO)
	d.SetHook(nil)
	assert.Equal(t, []string{"x"}, outcomes(t, d, Kill, "f"))
	require.NoError(t, f.Sync())
	assert.Equal(t, []string{""}, outcomes(t, d, LoseAll, "f"))
}

func TestAuditFindsOtherWriters(t *testing.T) {
	d := NewDisk(t.TempDir())
	path := filepath.Join(d.Root(), "f")
	require.NoError(t, vfs.WriteFile(d, path, []byte("x")))
	require.NoError(t, d.Audit())
	require.NoError(t, os.WriteFile(path, []byte("y"), 0o600))
	assert.ErrorContains(t, d.Audit(), "changed")
	require.NoError(t, os.Remove(path))
	assert.ErrorContains(t, d.Audit(), "removed")
	require.NoError(t, os.WriteFile(path+"2", nil, 0o600))
	assert.ErrorContains(t, d.Audit(), "created")
}

func TestMetaSizeFollowsBolt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{PageSize: 16 << 10})
	require.NoError(t, err)
	require.NoError(t, db.Close())
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, 32<<10, metaSize(data))
}
