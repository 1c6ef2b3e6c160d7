package stripe

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/keys"
)

// The fuzzers mend the checksums, or they would never get past them.

func FuzzManifestAndLabel(f *testing.F) {
	s := filled(f, 1000, Options{ShardSize: 64 << 10})
	s.manifest.Sequences = map[string]uint64{"orders": 32}
	for _, sealed := range [][]byte{s.manifest.encode(), seal(&s.layout.shards[1].label), []byte("boltwork 2\n{}\n12345678\n")} {
		f.Add(sealed[:len(sealed)-len(trailer(nil))])
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		_, _ = decodeManifest(text)
		data := append(slices.Clip(text), trailer(text)...)
		var l label
		if unseal(data, &l) == nil {
			l.expired(1)
			require.NoError(t, unseal(seal(&l), new(label)))
		}
		m, err := decodeManifest(data)
		if err != nil {
			return
		}
		for i := range m.Shards {
			require.False(t, m.bounds(i).Empty())
		}
		again, err := decodeManifest(m.encode())
		require.NoError(t, err)
		require.Equal(t, m.encode(), again.encode())
	})
}

func FuzzBlock(f *testing.F) {
	p := packer{target: 40, summary: new(summary)}
	for i, size := range []int{0, 30, 30, maxInlineValue + 1, 5} {
		p.add(&Record{numbered(i), make([]byte, size), int64(i % 2)})
	}
	p.finish(nil)
	for _, e := range p.blocks {
		f.Add(e.name, e.data)
	}
	f.Fuzz(func(t *testing.T, name, data []byte) {
		if data = slices.Clone(data); len(data) >= blockHeaderSize {
			le.PutUint32(data, blockChecksum(0, name, data[:min(max(int(le.Uint16(data[4:])), 4), len(data))]))
		}
		var b block
		if b.decode(0, name, data) != nil {
			return
		}
		_, _ = b.search(b.appendStart(nil))
		var r Record
		for i := range b.count {
			large, err := b.record(i, &r)
			var p Pile
			require.Equal(t, err == nil && !large, b.pile(&p, i, i+1, math.MinInt64))
			for _, e := range p.Index {
				require.True(t, sameRecord(r, Record{p.Bytes[e.Key:e.KeyEnd], p.Bytes[e.Value:e.ValueEnd], e.Expiry}))
			}
			b.pile(&p, i, b.count, 1)
			if large && err == nil {
				r.Value, _, _ = b.largeValue(r.Value)
			}
			require.LessOrEqual(t, len(r.Key)+len(r.Value), len(data))
		}
		require.Error(t, b.decode(1, name, data), "it verifies in another shard")
	})
}

// FuzzPages writes over two parts of a shard, and reads it with no guard.
func FuzzPages(f *testing.F) {
	s, want := specimen(f, 130)
	sh := s.layout.shards[0]
	sound := slices.Clone(sh.mapping[:sh.size()])
	for id := range uint8(sh.count) {
		f.Add(id, uint16(8), []byte{branchPage}, id, uint16(pageHeaderSize+8), []byte{id})
		f.Add(id, uint16(10), []byte{0xff, 0xff}, uint8(0), uint16(0), []byte{})
	}
	f.Fuzz(func(t *testing.T, page1 uint8, at1 uint16, bytes1 []byte, page2 uint8, at2 uint16, bytes2 []byte) {
		data := slices.Clone(sound)
		copy(data[(int(page1)*pageSize+int(at1))%len(data):], bytes1)
		copy(data[(int(page2)*pageSize+int(at2))%len(data):], bytes2)
		in, size := bytes.NewReader(data), int64(len(data))
		_, _ = readState(in, size)

		harmed := &shard{file: &file{mapping: data}, state: sh.state, seed: sh.seed}
		_, _ = harmed.readRoot(new(label))
		harmed.blocks = tree{file: data, free: sh.free, root: sh.blocks.root}
		_ = harmed.blocks.check(reach{leaves: true}, 0)
		_ = harmed.blocks.check(reach{paths: [][]byte{lastName}}, 0)
		w := &walker{shard: harmed, cursor: treeCursor{tree: &harmed.blocks}}
		for _, rec := range want {
			if value, expiry, err := w.get([]byte{}, rec.Key); err == nil && (value == nil || !sameRecord(Record{rec.Key, value, expiry}, rec)) {
				t.Fatalf("a wrong answer for %q", rec.Key)
			}
		}
		for _, step := range []func() (bool, error){w.next, w.prev} {
			for more := w.seek(numbered(60)) == nil; more; {
				more, _ = step()
			}
		}

		g := &gleaner{wreck: new(wreck), ctx: context.Background(), want: keys.All()}
		require.NoError(t, g.examine(g.ctx, in, size))
		var wrong error
		g.visit = func(r *Record) error {
			if !sameRecord(*r, want[string(r.Key)]) {
				wrong = fmt.Errorf("salvage has a wrong value for %q", r.Key)
			}
			return nil
		}
		if require.NoError(t, g.glean(in, size)); g.doubt() == "" && !g.unsure { // Survey reports that
			require.NoError(t, wrong)
		}
	})
}
