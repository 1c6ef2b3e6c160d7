package stripe

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"
	berrors "go.etcd.io/bbolt/errors"
)

// Each test here pins a fact about bbolt that this package leans on.

const factMapping = 4 << 20

type boltFile struct {
	*testing.T
	*bbolt.DB
	os *os.File
}

func openBolt(t *testing.T, path string) boltFile {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	require.NoError(t, err)
	opts := boltOptions(f)
	opts.NoSync, opts.InitialMmapSize, opts.MaxSize = true, factMapping, factMapping
	db, err := bbolt.Open(path, 0, opts)
	require.NoError(t, err)
	db.AllocSize = growStep
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return boltFile{t, db, f}
}

func newBolt(t *testing.T) boltFile { return openBolt(t, filepath.Join(t.TempDir(), "file")) }

func (b boltFile) edit(e edit) error { return new(Store).write(b.Begin, e) }

func (b boltFile) put(first, end, size int) {
	e := edit{fill: 1}
	for n := first; n < end; n++ {
		e.put = append(e.put, entry{numbered(n), bytes.Repeat([]byte{byte(n)}, size)})
	}
	require.NoError(b, b.edit(e))
}

func (b boltFile) bytes() []byte {
	data, err := os.ReadFile(b.Path())
	require.NoError(b, err)
	return data
}

// read returns the file as this package sees it.
func (b boltFile) read() (state, tree) {
	data := b.bytes()
	s, err := readState(bytes.NewReader(data), int64(len(data)))
	require.NoError(b, err)
	root := tree{file: data[:s.count*pageSize], free: s.free, root: s.root}
	require.NoError(b, root.check(reach{leaves: true}, bucketElement))
	blocks, err := root.bucket(blocksBucket)
	require.NoError(b, err)
	return s, blocks
}

func (b boltFile) overwrite(at uint64, data []byte) {
	_, err := b.os.WriteAt(data, int64(at))
	require.NoError(b, err)
}

func (b boltFile) get(n int) (value []byte) {
	require.NoError(b, b.View(func(tx *bbolt.Tx) error {
		value = bytes.Clone(tx.Bucket(blocksBucket).Get(numbered(n)))
		return nil
	}))
	return value
}

// Nodes are packed, never empty and all at one depth; a branch's key is its child's
// first; and the pages of a commit lie in no freelist of that commit.
func TestBoltWritesThePagesThatWeRead(t *testing.T) {
	b, rng := newBolt(t), rand.New(rand.NewPCG(1, 2))
	name := func(n int) []byte { return append(numbered(n), make([]byte, n%7*200)...) }
	for round := range 40 {
		e := edit{fill: 0.6, put: []entry{{lastName, nil}}}
		for n, end := rng.IntN(300), rng.IntN(300); n < end && round > 0; n++ {
			if round%3 == 0 {
				e.remove = append(e.remove, name(n))
			} else {
				e.put = append(e.put, entry{name(n), make([]byte, rng.IntN(1+n%5*n%11*900))})
			}
		}
		require.NoError(t, b.edit(e))
		_, blocks := b.read()
		require.NoError(t, blocks.check(reach{leaves: true}, 0))
		ours := treeCursor{tree: &blocks}
		key, value, err := ours.seek(nil)
		require.NoError(t, b.View(func(tx *bbolt.Tx) error {
			return tx.Bucket(blocksBucket).ForEach(func(k, v []byte) error {
				require.True(t, err == nil && bytes.Equal(k, key) && bytes.Equal(v, value))
				key, value, err = ours.move(1)
				return nil
			})
		}))
		require.Nil(t, key)
	}
}

func TestBoltKeepsAReadersPagesAndListsThemAsFree(t *testing.T) {
	b := newBolt(t)
	b.put(0, 100, 500)
	old, before := b.read()
	tx, err := b.Begin(false)
	require.NoError(t, err)
	defer func() { require.NoError(t, tx.Rollback()) }()
	for range 5 {
		b.put(0, 100, 400)
	}
	now, after := b.read()
	for id := uint64(2); id < old.count; id++ {
		if !old.free.has(id) {
			require.True(t, bytes.Equal(before.file[id*pageSize:][:pageSize], after.file[id*pageSize:][:pageSize]))
			require.True(t, now.free.has(id))
		}
	}
}

func TestBoltRefusesToOutgrowAFixedMapping(t *testing.T) {
	b := newBolt(t)
	b.put(0, 1, 1)
	mapping := b.Info().Data
	tx, err := b.Begin(false) // a remap would wait for it for ever
	require.NoError(t, err)
	defer func() { require.NoError(t, tx.Rollback()) }()
	require.ErrorIs(t, b.edit(edit{put: []entry{{lastName, make([]byte, factMapping)}}}), berrors.ErrMaxSizeReached)
	b.put(0, 1, factMapping*9/10)
	require.Equal(t, mapping, b.Info().Data)
}

func TestBoltGrowsAFileBySteps(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a file is as long as its mapping")
	}
	b := newBolt(t)
	b.put(0, 100, 500)
	s, _ := b.read()
	require.LessOrEqual(t, len(b.bytes()), int(s.count+1)*pageSize+growStep)
}

func TestBoltLimitsKeys(t *testing.T) {
	b := newBolt(t)
	require.NoError(t, b.edit(edit{put: []entry{{make([]byte, maxNameSize), nil}}}))
	require.ErrorIs(t, b.edit(edit{put: []entry{{make([]byte, maxNameSize+1), nil}}}), berrors.ErrKeyTooLarge)
	require.ErrorIs(t, b.edit(edit{put: []entry{{nil, nil}}}), berrors.ErrKeyRequired)
}

func TestBoltFallsBackQuietlyToTheOlderMetaPage(t *testing.T) {
	b := newBolt(t)
	b.put(0, 1, 1)
	b.put(0, 1, 2)
	newer, _ := b.read()
	b.overwrite(newer.txid%2*pageSize+pageHeaderSize, []byte{0})
	older, _ := b.read()
	require.Equal(t, newer.txid-1, older.txid)
	require.Len(t, b.get(0), 1)
}

func TestBoltTakesAnEmptyFileForANewOne(t *testing.T) {
	s, err := readState(newBolt(t).os, 1<<20)
	require.NoError(t, err)
	require.EqualValues(t, 1, s.txid)
}

func TestBoltHasNoChecksums(t *testing.T) {
	b := newBolt(t)
	b.put(7, 8, 100)
	b.overwrite(uint64(bytes.Index(b.bytes(), b.get(7))), []byte{8})
	require.EqualValues(t, 8, b.get(7)[0])
}

// The test's Close would hang if a panic left a mutex held.
func TestBoltCanBeClosedAfterAPanicInAWrite(t *testing.T) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	b := newBolt(t)
	b.put(0, 100, 500)
	_, blocks := b.read()
	b.overwrite(blocks.root*pageSize, make([]byte, pageSize))
	require.Panics(t, func() { b.put(0, 1, 1) })
	if runtime.GOOS != "windows" {
		require.NoError(t, b.os.Truncate(2*pageSize))
		require.Panics(t, func() { b.put(0, 1, 1) })
	}
}
