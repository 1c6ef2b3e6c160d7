package crashtest

import (
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/internal/fault"
	"github.com/boltwork/boltwork/kv"
)

// survey describes everything in dir, and dir itself.
func survey(t *testing.T, dir string) map[string]string {
	found := make(map[string]string)
	require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		data, _ := os.ReadFile(path) // a directory has none
		found[path] = fmt.Sprint(info.Mode(), info.ModTime(), info.Size(), crc32.ChecksumIEEE(data))
		return nil
	}))
	return found
}

func TestReadOnlySeesTheLogAndWritesNothing(t *testing.T) {
	// With the shards stuck, a commit can be nowhere but in the log.
	m := newMachine(t, newRandom(t))
	db, err := kv.Open(m.dir, nil)
	require.NoError(t, err)
	m.SetHook(func(c fault.Call) error {
		if c.Op == fault.BoltWrite {
			return os.ErrPermission
		}
		return nil
	})
	require.NoError(t, db.Put(background, []byte("key"), []byte("logged")))
	require.ErrorIs(t, db.Close(), os.ErrPermission)
	m = m.crash(m.Steps(), fault.LoseAll)
	for _, litter := range []string{"00000099.shard", "00000099.log.tmp", "MANIFEST.tmp", "load-1.tmp"} {
		require.NoError(t, os.WriteFile(filepath.Join(m.dir, litter), []byte("unfinished"), 0o600))
	}

	before := survey(t, m.Root())
	db, err = kv.Open(m.dir, &kv.Options{ReadOnly: true})
	require.NoError(t, err)
	assert.Zero(t, db.Stats().Shards[0].Records)
	value, err := db.Get(background, []byte("key"))
	assert.NoError(t, err)
	assert.Equal(t, "logged", string(value))
	assert.NoError(t, db.Check(background))
	assert.NoError(t, db.Sync())
	assert.ErrorIs(t, db.Put(background, nil, nil), kv.ErrReadOnly)
	assert.ErrorIs(t, db.Compact(background), kv.ErrReadOnly)
	assert.ErrorIs(t, db.Load(background, func(func(kv.Record, error) bool) {}), kv.ErrReadOnly)
	_, err = db.NextID(background, sequenceName)
	assert.ErrorIs(t, err, kv.ErrReadOnly)
	require.NoError(t, db.Close())
	assert.Equal(t, before, survey(t, m.Root()))

	db, err = kv.Open(m.dir, nil)
	require.NoError(t, err)
	require.NoError(t, db.Close())
	left, err := filepath.Glob(filepath.Join(m.dir, "*.*"))
	require.NoError(t, err)
	assert.Len(t, left, 1, "a writer clears up, and leaves one shard")
}

func TestReadOnlyCreatesNoStore(t *testing.T) {
	root := t.TempDir()
	before := survey(t, root)
	for _, dir := range []string{root, filepath.Join(root, "missing")} {
		_, err := kv.Open(dir, &kv.Options{ReadOnly: true})
		assert.ErrorIs(t, err, kv.ErrNotStore)
	}
	assert.Equal(t, before, survey(t, root))
}

func TestFilesArePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("files inherit the directory's access list")
	}
	m := newMachine(t, newRandom(t))
	kinds := make(map[string]bool)
	m.SetHook(func(c fault.Call) error {
		if info, err := os.Stat(filepath.Join(m.Root(), c.Name)); err == nil && c.Name != "." && c.Name != ".." {
			kinds[filepath.Ext(c.Name)] = true
			assert.Zero(t, info.Mode().Perm()&0o077, "%s is %v", c.Name, info.Mode())
		}
		return nil
	})
	require.NoError(t, m.run(life(false)))
	assert.Equal(t, map[string]bool{"": true, ".log": true, ".shard": true, ".tmp": true}, kinds)
}

func TestLeaksAreNoticed(t *testing.T) {
	dir := t.TempDir()
	db, err := kv.Open(dir, nil)
	require.NoError(t, err)
	assert.Error(t, leaks(dir))
	require.NoError(t, db.Close())
	assert.NoError(t, leaks(dir))
}
