package archive

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/internal/batch"
	"github.com/boltwork/boltwork/internal/damage"
)

// stream returns a stream with a frame for each batch, whatever its bytes.
func stream(t testing.TB, batches ...[]byte) []byte {
	var out bytes.Buffer
	w := NewWriter(&out)
	for _, b := range batches {
		if w.batch = slices.Clone(b); len(b) > 0 {
			require.NoError(t, w.flush())
		}
	}
	require.NoError(t, w.Finish())
	return out.Bytes()
}

func put(key string) []byte { return batch.Append(nil, &batch.Op{Kind: batch.Put, Key: []byte(key)}) }

func readAll(r io.Reader) (all []byte, err error) {
	in, err := NewReader(r)
	for err == nil {
		var b batch.Reader
		b, err = in.Next()
		all = append(all, b...)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return all, err
}

func TestRoundTrip(t *testing.T) {
	var out bytes.Buffer
	var want []byte
	w := NewWriter(&out)
	for _, size := range []int{0, frameSize / 2, frameSize / 2, 3 * frameSize, 1} {
		op := &batch.Op{Kind: batch.Put, Key: []byte("k"), Value: make([]byte, size), Number: int64(size)}
		require.NoError(t, w.Add(op))
		want = batch.Append(want, op)
	}
	require.NoError(t, w.Finish())
	got, err := readAll(iotest.DataErrReader(iotest.HalfReader(&out)))
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got))
}

func TestEveryChangeIsNoticed(t *testing.T) {
	good := stream(t, put("a"), put("b"))
	const head, frame = 16, 16
	first, second, end := good[head:][:frame], good[head+frame:][:frame], good[head+2*frame:]
	bad := [][]byte{
		slices.Concat(good, good), slices.Concat(good[:head], second, first, end),
		slices.Concat(good[:head], first, end), slices.Concat(good[:head], first, first, second, end),
	}
	for bit := range 8 * len(good) {
		flipped := slices.Clone(good)
		flipped[bit/8] ^= 1 << (bit % 8)
		bad = append(bad, flipped, good[:bit/8])
	}
	for _, data := range bad {
		got, err := readAll(bytes.NewReader(data))
		require.ErrorIs(t, err, damage.ErrCorrupt, "%x", data)
		require.True(t, bytes.HasPrefix(slices.Concat(put("a"), put("b")), got))
	}
}

func TestOtherFailuresAreNotDamage(t *testing.T) {
	_, err := readAll(bytes.NewReader(new(Writer).sealed(le.AppendUint32([]byte(magic), Version+1))))
	require.ErrorIs(t, err, ErrVersion)
	_, err = readAll(io.MultiReader(bytes.NewReader(stream(t, put("a"))[:20]), iotest.ErrReader(os.ErrDeadlineExceeded)))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	require.NotErrorIs(t, err, damage.ErrCorrupt)
}

func TestALengthAloneAllocatesNothing(t *testing.T) {
	for _, length := range []uint32{maxFrame, 1<<32 - 1} {
		w := NewWriter(nil)
		in, err := NewReader(bytes.NewReader(slices.Concat(w.head, w.sealed(le.AppendUint32(nil, length)))))
		require.NoError(t, err)
		_, err = in.Next()
		require.ErrorIs(t, err, damage.ErrCorrupt)
		require.Less(t, in.buffer.Cap(), 4<<10)
	}
}

// FuzzReader reads its input as a stream, and as a batch in a sound one.
func FuzzReader(f *testing.F) {
	f.Add(stream(f, put("a"), put("b")))
	f.Add(put("a"))
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := readAll(bytes.NewReader(data))
		require.True(t, err == nil || errors.Is(err, damage.ErrCorrupt) || errors.Is(err, ErrVersion))
		require.NoError(t, batch.Validate(got))

		if got, err = readAll(bytes.NewReader(stream(t, data))); batch.Validate(data) == nil {
			require.True(t, err == nil && bytes.Equal(data, got))
		} else {
			require.ErrorIs(t, err, damage.ErrCorrupt)
		}
	})
}
