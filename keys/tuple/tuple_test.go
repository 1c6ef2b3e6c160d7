package tuple_test

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"math"
	"math/big"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/boltwork/boltwork/keys/tuple"
)

// A value is a field, as the model has it.
type value struct {
	kind    kind
	text    string
	integer *big.Int
	float   float64
	time    time.Time
}

type kind int

const (
	bytesKind kind = iota
	textKind
	integerKind
	floatKind
	timeKind
)

func compare(a, b value) int {
	switch {
	case a.kind != b.kind:
		return cmp.Compare(a.kind, b.kind)
	case a.kind == integerKind:
		return a.integer.Cmp(b.integer)
	case a.kind == floatKind:
		return cmp.Compare(-b.float, -a.float) // which puts NaN last
	case a.kind == timeKind:
		return a.time.Compare(b.time)
	}
	return cmp.Compare(a.text, b.text)
}

func pack(values []value) tuple.Key {
	k := tuple.New()
	for _, v := range values {
		switch {
		case v.kind == bytesKind:
			k = k.Bytes([]byte(v.text))
		case v.kind == textKind:
			k = k.Text(v.text)
		case v.kind == floatKind:
			k = k.Float(v.float)
		case v.kind == timeKind:
			k = k.Time(v.time)
		case v.integer.IsInt64():
			k = k.Int(v.integer.Int64())
		default:
			k = k.Uint(v.integer.Uint64())
		}
	}
	return k
}

// unpack finds each field's type by trying them all.
func unpack(key []byte) (values []value, ok bool) {
	count := 0
	for tuple.Unpack(key, make([]any, count)...) != nil {
		if count++; count > len(key) {
			return nil, false
		}
	}
	for i := range count {
		try := func(destination any) bool {
			destinations := make([]any, count)
			destinations[i] = destination
			return tuple.Unpack(key, destinations...) == nil
		}
		var (
			v        value
			raw      []byte
			signed   int64
			unsigned uint64
		)
		switch {
		case try(&raw):
			v.text = string(raw)
		case try(&v.text):
			v.kind = textKind
		case try(&signed):
			v.kind, v.integer = integerKind, big.NewInt(signed)
		case try(&unsigned):
			v.kind, v.integer = integerKind, new(big.Int).SetUint64(unsigned)
		case try(&v.float):
			v.kind = floatKind
		case try(&v.time):
			v.kind = timeKind
		}
		values = append(values, v)
	}
	return values, true
}

// values draws often from where the encoding changes its form.
func values(k kind) *rapid.Generator[value] {
	return rapid.Custom(func(t *rapid.T) value {
		v := value{kind: k}
		switch k {
		case integerKind:
			edge := uint64(1)<<(8*rapid.IntRange(0, 8).Draw(t, "bytes")) + uint64(rapid.Int64Range(-2, 2).Draw(t, "off"))
			n := rapid.OneOf(rapid.Uint64(), rapid.Just(edge), rapid.Just(-edge)).Draw(t, "n")
			if v.integer = big.NewInt(int64(n)); rapid.Bool().Draw(t, "unsigned") {
				v.integer.SetUint64(n)
			}
		case floatKind:
			odd := []float64{0, math.Copysign(0, -1), math.NaN(), math.Copysign(math.NaN(), -1), math.Inf(1), math.Inf(-1)}
			v.float = rapid.OneOf(rapid.Float64(), rapid.SampledFrom(odd)).Draw(t, "f")
		case timeKind:
			v.time = time.Unix(rapid.Int64Range(-1<<40, 1<<40).Draw(t, "s"), rapid.Int64Range(0, 1e9-1).Draw(t, "ns"))
		default:
			v.text = string(rapid.SliceOfN(rapid.SampledFrom([]byte{0, 1, 2, 'a', 0xff}), 0, 4).Draw(t, "text"))
		}
		return v
	})
}

func TestKeysSortAsTheirFields(t *testing.T) {
	kinds := rapid.SampledFrom([]kind{bytesKind, textKind, integerKind, floatKind, timeKind})
	anyValue := rapid.Custom(func(t *rapid.T) value { return values(kinds.Draw(t, "kind")).Draw(t, "value") })
	tail := rapid.SliceOfN(anyValue, 0, 2)
	rapid.Check(t, func(t *rapid.T) {
		head, alike := tail.Draw(t, "head"), values(kinds.Draw(t, "kind"))
		tuples := [][]value{nil, head, tail.Draw(t, "other")}
		for range 12 {
			stem := append(slices.Clone(head), alike.Draw(t, "next"))
			tuples = append(tuples, stem, slices.Concat(stem, tail.Draw(t, "tail")))
		}
		var packed []tuple.Key
		for _, a := range tuples {
			packed = append(packed, pack(a))
			back, ok := unpack(pack(a))
			require.True(t, ok && slices.CompareFunc(a, back, compare) == 0, "%v came back as %v", a, back)
		}
		for i, a := range tuples {
			for j, b := range tuples {
				require.Equal(t, slices.CompareFunc(a, b, compare), bytes.Compare(packed[i], packed[j]), "%v and %v", packed[i], packed[j])
				begins := len(a) <= len(b) && slices.CompareFunc(a, b[:len(a)], compare) == 0
				require.Equal(t, begins, packed[i].Range().Contains(packed[j]), "%v and %v", packed[i], packed[j])
			}
		}
	})
}

// Stores hold these bytes, so they may never change.
func TestFormat(t *testing.T) {
	for want, k := range map[string]tuple.Key{
		"0100ff610001":               tuple.New().Bytes([]byte("\x00a")),
		"020001":                     tuple.New().Text(""),
		"108000000000000000":         tuple.New().Int(math.MinInt64),
		"16feff170017ff181901":       tuple.New().Int(-257).Int(-256).Int(-1).Int(0).Uint(1),
		"20ffffffffffffffff":         tuple.New().Uint(math.MaxUint64),
		"30bff0000000000000":         tuple.New().Float(1),
		"40800000000000000100000002": tuple.New().Time(time.Unix(1, 2)),
	} {
		require.Equal(t, want, hex.EncodeToString(k))
	}
}

func TestOneKeyBeginsMany(t *testing.T) {
	stem := append(make(tuple.Key, 0, 64), tuple.New().Text("a")...)
	first, second := stem.Int(1), stem.Int(2)
	require.Equal(t, `("a", 1) ("a", 2)`, first.String()+" "+second.String())
}

func TestUnpackRefusals(t *testing.T) {
	key := tuple.New().Int(-1).Uint(math.MaxUint64)
	for _, destinations := range [][]any{
		{nil}, {nil, nil, nil}, {new(uint64), nil}, {nil, new(int64)}, {nil, new(int)}, {new(string), nil}, {(*int)(nil), nil}, {7, nil},
	} {
		require.ErrorIs(t, tuple.Unpack(key, destinations...), tuple.ErrMismatch)
	}
	for _, bad := range malformed {
		require.ErrorIs(t, tuple.Unpack([]byte(bad), nil), tuple.ErrMalformed, "%q", bad)
	}
}

var malformed = []string{
	"plain", "\x02a", "\x02a\x00", "\x02\x00\x02", "\x02\x00\xff", "\x19", "\x19\x00", "\x16\xff\xff", "\x10\x00\x00\x00\x00\x00\x00\x00\x00",
	"\x30\x7f\xff\xff\xff\xff\xff\xff\xff", "\x30\xff\xff\xff\xff\xff\xff\xff\xff", "\x40\x80\x00\x00\x00\x00\x00\x00\x00\xff\xff\xff\xff",
}

// Whatever unpacks is the only key for its fields.
func FuzzUnpack(f *testing.F) {
	f.Add([]byte(tuple.New().Text("a\x00").Bytes(nil).Int(-300).Uint(math.MaxUint64).Float(-1.5).Time(time.Time{})))
	for _, bad := range malformed {
		f.Add([]byte(bad))
	}
	f.Fuzz(func(t *testing.T, key []byte) {
		key = key[:min(len(key), 100)]
		require.NotContains(t, tuple.Key(key).String(), "\x1b")
		if fields, ok := unpack(key); ok {
			require.Equal(t, string(key), string(pack(fields)))
		}
	})
}
