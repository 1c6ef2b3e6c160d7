package stripe

import (
	"bytes"
	"flag"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/internal/damage"
	"github.com/boltwork/boltwork/keys"
)

var everyBit = flag.Bool("everybit", false, "flip every bit that a shard uses, and not one in each byte of its structure")

// specimen returns a store of one shard whose freed pages hold old values.
func specimen(t testing.TB, records int) (*Store, contents) {
	s, want := filled(t, records, Options{}), make(contents)
	want.apply(puts(0, records, 1, 'a'))
	for fill := range byte(2) {
		l := puts(0, records, 50, 'b'+fill)
		l.changes[0].Value = bytes.Repeat([]byte{fill}, maxInlineValue+1)
		require.Equal(t, Report{Updated: 1}, apply(t, s, l))
		want.apply(l)
	}
	return s, want
}

// structure returns the offsets of the bytes that say where things are.
func structure(sh *shard) (offsets []int64) {
	for id := range sh.count {
		n, p := uint64(pageHeaderSize+metaSize), sh.blocks.node(id)
		switch {
		case sh.free.has(id):
			continue
		case p != nil && (*everyBit || !p.isLeaf() || id == sh.root):
			n = p.packedSize()
		case p != nil:
			n = uint64(pageHeaderSize + p.count()*elementSize)
		}
		for at := range n {
			offsets = append(offsets, int64(id*pageSize+at))
		}
	}
	return offsets
}

// After any one flip under an open store, each read is right or is refused; and
// if a check finds nothing, none is refused.
func TestFlippedBits(t *testing.T) {
	for _, records := range []int{3, 130} { // a bucket that is inline, and one with a branch
		s, want := specimen(t, records)
		sh, all, found := s.layout.shards[0], want.in(keys.All()), 0
		for _, at := range structure(sh) {
			for bit := range int64(8) {
				if !*everyBit && bit != (at+at/8)%8 && (at%8 != 0 || bit > 3) {
					continue
				}
				flip := func() {
					_, err := sh.os.WriteAt([]byte{sh.mapping[at] ^ 1<<bit}, at)
					require.NoError(t, err)
				}
				flip()
				refused, err := readEverything(t, s.layout, all), s.layout.CheckShard(t.Context(), 0)
				if err != nil {
					require.ErrorIs(t, err, damage.ErrCorrupt)
					found++
				}
				require.False(t, t.Failed() || refused && err == nil, "bit %d of byte %d of page %d", bit, at%pageSize, at/pageSize)
				flip()
				sh.damage.Store(nil)
			}
		}
		require.Greater(t, found, 300)
	}
}

// readEverything forgets each refusal, so that every read meets the damage itself.
func readEverything(t *testing.T, l *Layout, all []Record) (refused bool) {
	judge := func(right bool, err error) {
		if refused = refused || err != nil; err == nil && !right {
			t.Error("a wrong answer")
		}
		l.shards[0].damage.Store(nil)
	}
	for i := 0; i < len(all); i += 10 {
		value, _, err := l.Get(all[i].Key)
		judge(bytes.Equal(value, all[i].Value), err)
	}
	for _, reverse := range []bool{false, true} {
		got, err := scan(l, keys.All(), reverse)
		judge(slices.EqualFunc(all, got, sameRecord), err)
	}
	return refused
}

func TestADamagedLargeValue(t *testing.T) {
	s, want := specimen(t, 130)
	sh, all := s.layout.shards[0], want.in(keys.All())
	_, err := sh.os.WriteAt([]byte("?"), int64(bytes.Index(sh.mapping[:sh.size()], all[0].Value)+100))
	require.NoError(t, err)
	require.True(t, readEverything(t, s.layout, all))
}

func TestABranchThatLeadsAstray(t *testing.T) {
	s, want := specimen(t, 130)
	sh, all := s.layout.shards[0], want.in(keys.All())
	require.False(t, readEverything(t, s.layout, all))
	root := sh.blocks.node(sh.blocks.root)
	for i := range root.count() {
		at, right := int64(sh.blocks.root)*pageSize+pageHeaderSize+int64(i)*elementSize+8, root.child(i)
		for id := range sh.count + 1 { // itself, and freed leaves, among them
			_, err := sh.os.WriteAt(native.AppendUint64(nil, id), at)
			require.NoError(t, err)
			require.Equal(t, id != right, readEverything(t, s.layout, all))
		}
		_, err := sh.os.WriteAt(native.AppendUint64(nil, right), at)
		require.NoError(t, err)
	}
}

// Reads find a leaf's first block under a branch key that is too great, but bbolt
// would put its new version in the leaf before and leave the old one.
func TestAWrongBranchKeyIsNotWrittenBy(t *testing.T) {
	s, _ := specimen(t, 130)
	sh := s.layout.shards[0]
	root := sh.blocks.node(sh.blocks.root)
	at, length, _ := root.extent(1)
	name, _ := root.element(1)
	below, err := scan(s.layout, keys.Range{End: name[1:]}, false)
	require.NoError(t, err)
	_, err = sh.os.WriteAt([]byte{name[length-1] + 1}, int64(sh.blocks.root*pageSize+at+length-1))
	require.NoError(t, err)
	before, err := os.ReadFile(sh.path)
	require.NoError(t, err)

	_, err = s.Apply(t.Context(), nextBatch(s, list{changes: []Change{{Record: Record{Key: below[len(below)-1].Key}}}}))
	require.ErrorIs(t, err, damage.ErrCorrupt)
	after, err := os.ReadFile(sh.path)
	require.NoError(t, err)
	require.True(t, bytes.Equal(before, after), "the file was written to")
}
