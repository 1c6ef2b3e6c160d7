package damagetest

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

// requireRefused tries every way into dir.
func requireRefused(t *testing.T, dir string, want error, text string) {
	t.Helper()
	before, to := capture(t, dir), filepath.Join(t.TempDir(), "new")
	_, openErr := kv.Open(dir, nil)
	_, readErr := kv.Open(dir, &kv.Options{ReadOnly: true})
	_, salvageErr := kv.Salvage(t.Context(), dir, to)
	_, logErr := readLog(dir)
	closed, _, _ := stores(t)
	_, intoErr := kv.Salvage(t.Context(), closed.image.write(t), dir)
	for _, err := range []error{openErr, readErr, salvageErr, logErr, intoErr} {
		require.ErrorIs(t, err, want)
		require.NotErrorIs(t, err, kv.ErrCorrupt)
		require.ErrorContains(t, err, dir)
		require.ErrorContains(t, err, text)
	}
	before.requireUnchanged(t, dir)
	require.NoDirExists(t, to)
}

func TestDirectoryOpenElsewhere(t *testing.T) {
	dir := t.TempDir()
	db := open(t, dir, nil)
	requireRefused(t, dir, kv.ErrLocked, "open elsewhere")
	require.NoError(t, db.Close())

	open(t, dir, &kv.Options{ReadOnly: true})
	open(t, dir, &kv.Options{ReadOnly: true})
	_, err := kv.Open(dir, nil)
	require.ErrorIs(t, err, kv.ErrLocked)
}

func TestDirectoryHoldsSomethingElse(t *testing.T) {
	for first, im := range map[string]image{
		"notes.txt":  {"notes.txt": []byte("milk")},
		"000003.log": {"000003.log": nil, "CURRENT": []byte("MANIFEST-000002\n"), "MANIFEST-000002": nil},
		"MANIFEST":   {"MANIFEST": []byte("setup.py\n"), "setup.py": nil},
	} {
		t.Run(first, func(t *testing.T) { requireRefused(t, im.write(t), kv.ErrNotStore, first) })
	}

	dir := image{"file": []byte("data")}.write(t)
	_, err := kv.Open(filepath.Join(dir, "file"), nil)
	require.ErrorIs(t, err, kv.ErrNotStore)
	_, err = kv.Open(filepath.Join(dir, "missing"), &kv.Options{ReadOnly: true})
	require.ErrorIs(t, err, kv.ErrNotStore)
	require.ErrorIs(t, err, os.ErrNotExist)
	require.NoDirExists(t, filepath.Join(dir, "missing"))
	image{"file": []byte("data")}.requireUnchanged(t, dir)
}

func TestUnknownFormatVersion(t *testing.T) {
	_, crashed, _ := stores(t)
	im := maps.Clone(crashed.image)
	text := bytes.Replace(im[manifest][:len(im[manifest])-9], []byte("boltwork 1\n"), []byte("boltwork 2\n"), 1)
	im[manifest] = fmt.Appendf(text, "%08x\n", crc32.Checksum(text, crc32.MakeTable(crc32.Castagnoli)))
	requireRefused(t, im.write(t), kv.ErrFormat, `version "2"`)
}

func TestLogAloneIsNotANewStore(t *testing.T) {
	_, crashed, _ := stores(t)
	im := maps.Clone(crashed.image)
	maps.DeleteFunc(im, func(name string, _ []byte) bool { return filepath.Ext(name) != log })
	dir := im.write(t)
	_, err := kv.Open(dir, nil)
	require.ErrorIs(t, err, kv.ErrCorrupt)
	im.requireUnchanged(t, dir)
}
