package stripe

import (
	"bytes"
	"context"
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/internal/damage"
	"github.com/boltwork/boltwork/keys"
)

func TestShardsSplitAndMerge(t *testing.T) {
	const limit = 64 << 10
	s := filled(t, 2000, Options{ShardSize: limit})
	shards := s.layout.Shards()
	require.Greater(t, len(shards), 4)
	for _, sh := range shards {
		require.LessOrEqual(t, sh.LiveBytes, int64(limit))
	}
	require.Equal(t, Report{Updated: 1}, apply(t, s, puts(5, 6, 1, 'b')))

	old := s.Layout()
	apply(t, s, list{cleared: []keys.Range{keys.Between(numbered(10), numbered(1990))}})
	for s.NeedsUpkeep(0) {
		apply(t, s, list{})
	}
	require.Len(t, s.layout.shards, 1)
	require.EqualValues(t, 20, s.layout.Shards()[0].Records)
	require.FileExists(t, shards[1].Path)
	old.Release()
	require.NoFileExists(t, shards[1].Path)
}

// A reader that is always open keeps bbolt from using freed pages again.
func TestAFileIsRewrittenBeforeItOutgrowsItsMapping(t *testing.T) {
	s := filled(t, 5000, Options{})
	old := s.Layout()
	defer old.Release()
	for round := 0; apply(t, s, puts(round, 5000, 500, 'b')).Rewritten == 0; round++ {
		require.Less(t, round, 100)
	}
	require.NoError(t, s.layout.CheckShard(t.Context(), 0))
	value, _, err := old.Get(numbered(0))
	require.NoError(t, err)
	require.EqualValues(t, 'a', value[0])
}

func TestHugeValuesAreReplacedWithoutTheirNeighbours(t *testing.T) {
	const n, size = 40, 4 * hugeSize
	huge := func(step int, fill byte) list {
		l := puts(0, n, step, fill)
		for i := range l.changes {
			l.changes[i].Value = bytes.Repeat([]byte{fill}, size)
		}
		return l
	}
	s := filled(t, 1, Options{})
	apply(t, s, huge(1, 'c'))
	require.Equal(t, Report{Rewritten: 1}, apply(t, s, huge(1, 'a')))
	before := s.Written()
	require.Equal(t, Report{Updated: 1}, apply(t, s, huge(2, 'b')))
	require.Less(t, s.Written()-before, int64(n/2*size*5/4))
	require.NoError(t, s.layout.CheckShard(t.Context(), 0))
	for i := range n {
		value, _, err := s.layout.Get(numbered(i))
		require.NoError(t, err)
		require.True(t, bytes.Equal(bytes.Repeat([]byte{"ba"[i%2]}, size), value), "record %d", i)
	}
}

func TestExpiredRecordsGo(t *testing.T) {
	s, l := filled(t, 1, Options{}), puts(1, 6000, 1, 'b')
	for i := range l.changes {
		l.changes[i].Expiry = 1000
	}
	apply(t, s, l)
	require.False(t, s.NeedsUpkeep(999))
	require.True(t, s.NeedsUpkeep(1000))
	_, err := s.Apply(t.Context(), Batch{Mark: s.Mark(), Now: 1000})
	require.NoError(t, err)
	require.EqualValues(t, 1, s.layout.Shards()[0].Records)
}

type failingList struct{ list }

func (l failingList) Each(r keys.Range, visit func(*Change) error) error {
	return errors.Join(l.list.Each(r, visit), os.ErrInvalid)
}

func TestAFailedBatchLeavesNothing(t *testing.T) {
	s, l := filled(t, 10, Options{ShardSize: 64 << 10}), puts(0, 2000, 1, 'b')
	before, err := os.ReadDir(s.dir)
	require.NoError(t, err)
	_, err = s.Apply(t.Context(), Batch{Changes: failingList{l}, Atomic: true})
	require.ErrorIs(t, err, os.ErrInvalid)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = s.Apply(ctx, nextBatch(s, l))
	require.ErrorIs(t, err, context.Canceled)

	after, err := os.ReadDir(s.dir)
	require.NoError(t, err)
	require.Len(t, after, len(before))
	require.Equal(t, 1, apply(t, s, l).Splits)
}

func TestAMarkSurvivesReopening(t *testing.T) {
	dir, mark := t.TempDir(), Mark{Seq: 7, LogSegment: 3, Sequences: map[string]uint64{"\xff": 1<<63 - 1, "": 2}}
	s := openStore(t, dir, Options{})
	require.NoError(t, s.SetMark(mark))
	require.NoError(t, s.Close())
	s = openStore(t, dir, Options{ReadOnly: true})
	require.Equal(t, mark, s.Mark())
	require.ErrorIs(t, s.SetMark(mark), os.ErrPermission)
	require.NoError(t, s.Close())

	require.NoError(t, Remove(dir))
	require.NoError(t, os.Remove(dir), "it is empty")
}

// After a crash in a checkpoint the manifest has no checksum of the freelist.
func TestAWrongFreelistIsNotWrittenBy(t *testing.T) {
	dir := t.TempDir()
	s := openStore(t, dir, Options{})
	all := puts(0, 300, 1, 'a')
	for i := range all.changes { // long keys make a tall tree
		all.changes[i].Key = append(make([]byte, 1500), all.changes[i].Key...)
	}
	last := list{changes: all.changes[299:]}
	apply(t, s, all)
	stale := s.manifest.encode()
	apply(t, s, last)
	sh := s.layout.shards[0]
	c := treeCursor{tree: &sh.blocks}
	_, _, err := c.seek(append([]byte{namePrefix}, all.changes[60].Key...))
	require.NoError(t, err)
	live := c.path[len(c.path)-1].page.id() // far from the page to be written
	require.NoError(t, s.Close())
	require.NoError(t, os.WriteFile(s.path(ManifestName), stale, 0o600))
	data, err := os.ReadFile(sh.path)
	require.NoError(t, err)
	free := data[sh.freelist*pageSize:]
	native.PutUint16(free[10:], 1)
	native.PutUint64(free[pageHeaderSize:], live)
	require.NoError(t, os.WriteFile(sh.path, data, 0o600))

	s = openStore(t, dir, Options{})
	_, err = s.Apply(t.Context(), nextBatch(s, last))
	require.ErrorIs(t, err, damage.ErrCorrupt)
	require.NoError(t, s.Close())
	after, err := os.ReadFile(sh.path)
	require.NoError(t, err)
	require.True(t, string(data) == string(after), "the file was written to")
}
