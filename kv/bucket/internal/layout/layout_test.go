package layout

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/keys"
)

// Stores hold these bytes, so they may never change.
func TestStoredForms(t *testing.T) {
	p := Prefix{}.Child([]byte("a")).Child([]byte("bc"))
	require.Equal(t, "\xffbkt\x03a\x04bc\x01key", string(p.AppendEntry(nil, []byte("key"))))
	require.Equal(t, "\xffbkt\x03a\x04bc\x00", string(p.AppendSequence(nil)))
	require.Equal(t, "\xffbkt\x03a\x01bc", string(p.AppendHeader(nil)))
	require.Equal(t, "\xff\x00bkt\x01", string(Header(Flat)))
	require.Equal(t, "\xff\x00bkt\x02", string(Header(Nesting)))
	require.Equal(t, "\xff\x00bkt\x00\xff\x00bkt\x01", string(Encode(Header(Flat))))
	require.Equal(t, "\x00\x00\x00\x00\x00\x00\x01\x02", string(EncodeSequence(258)))
}

func FuzzParse(f *testing.F) {
	long := string(Prefix{}.Child(bytes.Repeat([]byte("n"), 200)).Child([]byte("m")).path)
	for _, seed := range []string{"", "\x00", "\x01a", "\x03a\x00", "\x03a\x04bc\x01key", "\x02\x01k", "\x83\x00a\x01k", "\x09a", long + "\x01k"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, rest []byte) {
		stored := append([]byte(Reserved), rest...)
		k, ok := Parse(stored)
		if !ok {
			return
		}
		var p Prefix
		for _, name := range k.Path {
			child := p.Child(name)
			require.Equal(t, name, child.Name())
			require.Equal(t, p.AppendEntry(nil, name), child.AppendHeader(nil))
			require.Equal(t, p.parent, child.Parent().parent)
			require.True(t, child.Tree().Contains(stored))
			require.False(t, p.Entries(keys.All()).Contains(stored))
			p = child
		}
		require.Equal(t, k.Entry != nil, p.Entries(keys.All()).Contains(stored))
		if k.Entry == nil {
			require.Equal(t, stored, p.AppendSequence(nil))
		} else {
			require.Equal(t, stored, p.AppendEntry(nil, k.Entry))
		}
	})
}

func FuzzValue(f *testing.F) {
	for _, seed := range []string{"", "plain", mark, mark + "\x00", mark + "\x01", mark + "\x09"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		Decode(value)
		got, kind := Decode(Encode(value))
		require.Equal(t, Value, kind)
		require.Equal(t, value, got)
	})
}
