package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/internal/damage"
	"github.com/boltwork/boltwork/internal/fault"
)

// opened is the origin of a log that must be there.
var opened = Position{ID: origin.ID, Segment: 1}

// frameSize is that of a frame with one payload.
const frameSize = frameHeaderSize + 2 + 200

func (r *rig) path(number uint64) string { return filepath.Join(r.dir, segmentName(number)) }

func (r *rig) read(number uint64) []byte {
	data, err := os.ReadFile(r.path(number))
	require.NoError(r.t, err)
	return data
}

func (r *rig) replace(number uint64, data []byte) {
	require.NoError(r.t, os.WriteFile(r.path(number), data, 0o600))
}

func (r *rig) flip(number uint64, offset int) {
	f, err := os.OpenFile(r.path(number), os.O_RDWR, 0)
	require.NoError(r.t, err)
	_, err = f.WriteAt([]byte{r.read(number)[offset] ^ 1<<(offset%8)}, int64(offset))
	require.NoError(r.t, errors.Join(err, f.Close()))
}

func TestEachFlippedBitIsDamageOrATornTail(t *testing.T) {
	r := newRig(t, Options{SegmentSize: 4 << 10})
	r.add(3)
	const lastFrame = headerSize + 2*frameSize
	for offset := range lastFrame + frameSize + frameHeaderSize {
		r.flip(1, offset)
		last, err := Replay(r.dir, opened, inOrder(0))
		r.flip(1, offset)
		if offset >= lastFrame {
			require.NoError(t, err, "offset %d", offset)
			require.EqualValues(t, 2+(offset-lastFrame)/frameSize, last, "offset %d", offset)
			continue
		}
		var found *damage.Error
		require.ErrorAs(t, err, &found, "offset %d", offset)
		require.Equal(t, r.path(1), found.Path)
		if offset >= headerSize {
			require.EqualValues(t, offset-(offset-headerSize)%frameSize, found.Offset)
		}
	}
}

func TestUnsyncedHoleEndsTheLogForGood(t *testing.T) {
	r := newRig(t, Options{SegmentSize: 4 << 10, NoSync: true})
	r.add(1)
	require.NoError(t, r.Sync())
	r.add(3)
	torn := &rig{t: t, disk: r.crash(r.disk.Steps(), fault.Kill)}
	torn.dir = torn.disk.Root()
	torn.flip(1, headerSize+frameSize+100)

	// Records 3 and 4 are whole, and must not come back behind a new record 2.
	r = openRig(t, torn.disk, opened, Options{})
	require.EqualValues(t, 1, r.seq)
	r.add(1)
	assert.EqualValues(t, 2, r.survivors(fault.LoseAll, opened))

	// Open has sealed what it kept, so no part of that is a tail any more.
	r.flip(1, headerSize+100)
	_, err := Replay(r.dir, opened, inOrder(0))
	assert.ErrorIs(t, err, damage.ErrCorrupt)
}

func TestSealVouchesForUnsyncedFrames(t *testing.T) {
	r := newRig(t, Options{SegmentSize: 4 << 10, NoSync: true})
	r.add(2)
	require.NoError(t, r.Rotate())
	r.flip(1, headerSize+100)
	_, err := Replay(r.dir, opened, inOrder(0))
	assert.ErrorIs(t, err, damage.ErrCorrupt)
}

func TestDamagedFiles(t *testing.T) {
	remove := func(r *rig, number uint64) { require.NoError(t, os.Remove(r.path(number))) }
	for name, c := range map[string]struct {
		harm    func(r *rig, from *Position)
		segment uint64
		reason  string
	}{
		"first missing":   {func(r *rig, _ *Position) { remove(r, 1) }, 1, "missing"},
		"middle missing":  {func(r *rig, _ *Position) { remove(r, 2) }, 2, "missing"},
		"last missing":    {func(r *rig, _ *Position) { remove(r, 3) }, 3, "missing"},
		"all missing":     {func(_ *rig, p *Position) { p.Segment = 4 }, 4, "missing"},
		"empty":           {func(r *rig, _ *Position) { r.replace(3, nil) }, 3, "not a log segment"},
		"cut":             {func(r *rig, _ *Position) { r.replace(3, r.read(3)[:headerSize+frameSize]) }, 3, "cut to"},
		"misnamed":        {func(r *rig, _ *Position) { r.replace(2, r.read(3)) }, 2, "holds log segment 3"},
		"foreign":         {func(_ *rig, p *Position) { p.ID[0]++ }, 1, "another store"},
		"seal":            {func(r *rig, _ *Position) { r.flip(2, headerSize+3*frameSize) }, 2, "later segment has records"},
		"records skipped": {func(_ *rig, p *Position) { p.Segment = 2 }, 2, "record 4 where 1 is due"},
		"rolled back": {func(r *rig, p *Position) {
			data := r.read(3)
			clear(data[headerSize+frameSize:])
			r.replace(3, data)
			*p = r.After(8)
		}, 3, "ends at record 7"},
	} {
		t.Run(name, func(t *testing.T) {
			r, from := newRig(t, Options{SegmentSize: 4 << 10}), opened
			for i := range 3 {
				if r.add(3); i < 2 {
					require.NoError(t, r.Rotate())
				}
			}
			_, err := r.Close()
			require.NoError(t, err)
			c.harm(r, &from)
			steps := r.disk.Steps()
			_, err = Open(r.dir, from, Options{}, inOrder(from.Seq))
			var found *damage.Error
			require.ErrorAs(t, err, &found)
			assert.Equal(t, r.path(c.segment), found.Path)
			assert.Contains(t, found.Reason, c.reason)
			assert.Equal(t, steps, r.disk.Steps(), "the evidence is left alone")
		})
	}
}

func TestVisitorErrorIsDamage(t *testing.T) {
	r := newRig(t, Options{})
	r.add(1)
	_, err := Replay(r.dir, opened, func(uint64, []byte) error { return errors.New("senseless") })
	assert.ErrorIs(t, err, damage.ErrCorrupt)
	assert.ErrorContains(t, err, "record 1: senseless")
}

func TestParseName(t *testing.T) {
	for name, want := range map[string]bool{
		"00000001.log": true, "123456789.log": true,
		"1.log": false, "00000001": false, "00000001.log.tmp": false, "+0000001.log": false, "app.log": false,
	} {
		_, ok := ParseName(name)
		assert.Equal(t, want, ok, name)
	}
}

const fuzzSalt = 0x0123456789abcdef

var fuzzHeader = header{id: origin.ID, number: 1, salt: fuzzSalt}

func appendFrame(segment []byte, first uint64, synced int, body []byte) []byte {
	at := len(segment)
	segment = slices.Concat(segment, zeros[:frameHeaderSize], body)
	finishFrame(segment[at:], fuzzSalt, first, int64(at), int64(synced))
	return segment
}

// replayBytes requires that a segment be refused as damage, or yield consecutive
// records that lie in it.
func replayBytes(t *testing.T, segment []byte) {
	var records uint64
	r := &replayer{from: opened, visit: func(seq uint64, record []byte) error {
		records++
		require.Equal(t, records, seq)
		require.True(t, bytes.Contains(segment, record))
		return nil
	}}
	end, _, err := r.readFrames(segment, fuzzHeader)
	if require.LessOrEqual(t, end, len(segment)); err != nil {
		require.ErrorIs(t, err, damage.ErrCorrupt)
	}
}

func FuzzHeader(f *testing.F) {
	f.Add(fuzzHeader.encode())
	f.Add([]byte(magic))
	f.Fuzz(func(t *testing.T, data []byte) {
		if h, err := decodeHeader(data); err == nil {
			require.Equal(t, data[:headerSize], h.encode())
		}
	})
}

// FuzzFrames gives senseless frames good checksums, which chance would not.
func FuzzFrames(f *testing.F) {
	f.Add([]byte("\x01a\x00"), uint64(1), []byte("\x02bc"), uint64(3), 0, []byte{})
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff\x7f"), uint64(1), []byte{}, uint64(2), 99, []byte("junk"))
	f.Add([]byte("\x00\x00"), ^uint64(0), []byte{0}, uint64(0), -1, []byte{})
	f.Fuzz(func(t *testing.T, body1 []byte, first1 uint64, body2 []byte, first2 uint64, synced int, tail []byte) {
		segment := appendFrame(appendFrame(fuzzHeader.encode(), first1, headerSize, body1), first2, synced, body2)
		replayBytes(t, append(segment, tail...))
	})
}

// FuzzOverwrite writes over part of a good segment. No record may change, and
// none may go quietly while the last frame says that it had been synced.
func FuzzOverwrite(f *testing.F) {
	const frames = 4
	good := fuzzHeader.encode()
	for seq := range uint64(frames) {
		good = appendFrame(good, seq+1, len(good), append(binary.AppendUvarint(nil, 200), payload(seq+1)...))
	}
	f.Add(uint16(24), []byte{0xff, 0xff, 0xff, 0xff})
	f.Add(uint16(frameSize), good[headerSize:headerSize+frameSize])
	f.Add(uint16(3*frameSize), make([]byte, 512))
	f.Fuzz(func(t *testing.T, offset uint16, junk []byte) {
		segment := slices.Clone(good)
		copy(segment[headerSize+int(offset)%(frames*frameSize):], junk)
		r := &replayer{from: opened, visit: inOrder(0)}
		_, _, err := r.readFrames(segment, fuzzHeader)
		if last := len(good) - frameSize; err == nil && bytes.Equal(segment[last:], good[last:]) {
			require.EqualValues(t, frames, r.last)
		}
	})
}
