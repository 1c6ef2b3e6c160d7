package batch

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/keys"
)

var sample = []Op{
	{Kind: Put, Key: []byte("k"), Value: []byte("v"), Number: 258},
	{Kind: Delete, Key: []byte{}, Value: []byte{}},
	RangeOp(DeleteRange, keys.Between([]byte("a"), []byte("b"))),
	{Kind: Reserve, Key: []byte("n"), Value: []byte{}, Number: 32},
	{Kind: Loaded, Key: []byte("a"), Value: []byte{}},
}

const encoded = "\x81\x01\x01\x02\x01\x00\x00\x00\x00\x00\x00kv" + "\x02\x00\x00" + "\x03\x01\x01ab" +
	"\x84\x01\x00\x20\x00\x00\x00\x00\x00\x00\x00n" + "\x05\x01\x00a"

func encode(ops ...Op) (b []byte) {
	for _, op := range ops {
		b = Append(b, &op)
	}
	return b
}

func decode(r Reader) (ops []Op, rest Reader) {
	for op := (Op{}); r.Next(&op); {
		ops = append(ops, op)
	}
	return ops, r
}

func TestFormat(t *testing.T) {
	require.Equal(t, encoded, string(encode(sample...)))
	ops, rest := decode([]byte(encoded))
	require.Equal(t, sample, ops)
	require.Empty(t, rest)
	require.Nil(t, ops[4].Range().End)
}

func TestValidate(t *testing.T) {
	longest := make([]byte, MaxKeySize)
	require.NoError(t, Validate(encode(Op{Kind: Put, Key: longest}, RangeOp(DeleteRange, keys.Single(longest)))))
	for _, bad := range []string{
		encoded[:len(encoded)-1], encoded[:5], "\x00\x00\x00", "\x06\x00\x00",
		"\x01\x00\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", "\x01\x80\x80",
		string(encode(Op{Kind: Put, Key: keys.Next(longest)})),
	} {
		require.ErrorIs(t, Validate([]byte(bad)), ErrMalformed, "%.20q", bad)
	}
}

func FuzzReader(f *testing.F) {
	f.Add([]byte(encoded))
	f.Add([]byte("\x01\x00\xff\xff\xff\x1f"))
	f.Fuzz(func(t *testing.T, data []byte) {
		ops, rest := decode(data)
		if Validate(data) == nil {
			require.Empty(t, rest)
		}
		again, rest := decode(encode(ops...))
		require.Equal(t, ops, again)
		require.Empty(t, rest)
	})
}
