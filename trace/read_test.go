package trace_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	xunicode "golang.org/x/text/encoding/unicode"

	"github.com/boltwork/boltwork/trace"
)

const headerBytes = 12

// awkward has every field, and every shape of range, with hostile contents.
var awkward = []trace.Event{
	{Kind: trace.Begin, Owner: 1<<64 - 1, Label: "a\n\x1b[2J\u202e\U000e0001\"\\é"},
	{Kind: trace.Begin, Owner: 1, Label: "\xff"},
	{Kind: trace.Create, Lock: 9, Flags: trace.Single},
	{Kind: trace.Create, Lock: 2, Flags: trace.Single, Start: []byte("\xff\x00")},
	{Kind: trace.Request, Owner: 1, Mode: trace.SH},
	{Kind: trace.Request, Owner: 1, Mode: trace.SH, End: []byte{}},
	{Kind: trace.Request, Owner: 1, Mode: trace.EX, Start: []byte("a"), End: []byte("b\x00")},
	{Kind: trace.StateChange, Lock: 2, From: trace.EX, Mode: trace.SH, Flags: trace.Locked | trace.Demoting},
	{Kind: trace.DemoteRq, Lock: 2, Owner: 4, Flags: trace.Remote, Start: []byte("k")},
	{Kind: trace.Wait, Lock: 2, Owner: 4, Other: 1, Mode: trace.EX, Start: []byte("k")},
	{Kind: trace.Deadlock, Owner: 4, Cycle: []uint64{4, 1 << 40}},
	{Kind: trace.LockTime, Owner: 4, Lock: 2, Waited: time.Hour, Flags: trace.Victim},
	{Kind: trace.Commit, Owner: 1, Seq: 1 << 50},
}

func recordAwkward(tb testing.TB) []byte {
	var tr trace.Tracer
	return record(tb, &tr, func() {
		for _, e := range awkward {
			tr.Emit(e)
		}
	})
}

func asJSON(events []trace.Event) []byte {
	var b []byte
	for i := range events {
		b = append(events[i].AppendJSON(b), '\n')
	}
	return b
}

func requireAwkward(t *testing.T, data []byte) {
	t.Helper()
	events := mustRead(t, data)
	require.Len(t, events, len(awkward)+3)
	for i, want := range awkward {
		got := events[i+1]
		want.N, want.Time = uint64(i+1), got.Time
		if len(got.Start) == 0 {
			got.Start = nil
		}
		require.Equal(t, want, got)
	}
}

func TestBothFormsKeepEveryField(t *testing.T) {
	data := recordAwkward(t)
	requireAwkward(t, data)
	requireAwkward(t, asJSON(mustRead(t, data)))
}

func TestAVersion1FileStillReads(t *testing.T) {
	data, err := os.ReadFile("testdata/version1.trace")
	require.NoError(t, err)
	requireAwkward(t, data)
}

func TestARangeOfOneKeyIsSingle(t *testing.T) {
	events, _ := readAll([]byte(`{"kind":"create","lock":1,"start":"a","end":"a\u0000"}`))
	assert.Equal(t, `0 0.000000000 create lock=1 key="a"`, events[0].String())
}

func requirePrintable(t *testing.T, line []byte) {
	t.Helper()
	require.True(t, utf8.Valid(line) && !bytes.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }), "%q", line)
}

func TestACutOrDamagedFileIsNeverWhole(t *testing.T) {
	data := recordAwkward(t)
	for n := 1; n < len(data); n++ {
		_, err := readAll(data[:n])
		require.ErrorIs(t, err, trace.ErrCut, "cut to %d bytes", n)
	}
	for bit := range 8 * len(data) {
		damaged := slices.Clone(data)
		damaged[bit/8] ^= 1 << (bit % 8)
		_, err := readAll(damaged)
		require.Error(t, err, "bit %d flipped", bit)
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	var tr trace.Tracer
	long := string(record(t, &tr, func() { flood(&tr, 200) }))
	second := headerBytes + 8 + int(binary.LittleEndian.Uint32([]byte(long[headerBytes:])))
	const start = `{"kind":"start"}` + "\n"
	for _, c := range []struct {
		input string
		is    error
		says  string
	}{
		{"", trace.ErrNotTrace, "empty"},
		{"\n \n", trace.ErrNotTrace, "blank"},
		{"\x89PNG\r\n\x1a\n", trace.ErrNotTrace, "line 1"},
		{`{"key":"a","value":"b"}`, trace.ErrNotTrace, `no "kind"`},
		{"\x89BWTRACE\x02\x00\x00\x00", trace.ErrVersion, "version 2"},
		{`{"kind":"start","version":2}`, trace.ErrVersion, "version 2"},
		{long[:headerBytes] + long[second:], trace.ErrDamaged, "where 0 was due"},
		{long[:headerBytes] + "\xff\xff\xff\xff\x00\x00\x00\x00", trace.ErrDamaged, "impossible length"},
		{long + "x", trace.ErrDamaged, "follows the end"},
		{long + long, trace.ErrDamaged, "impossible length"},
		{start + `{"kind":"end"}` + "\n" + start, trace.ErrDamaged, "line 3: data follows the end"},
		{start + `{"kind":"put","lock":`, trace.ErrCut, "within line 2"},
		{start + `{"kind":"put","lock":` + "\n" + start, trace.ErrDamaged, "line 2"},
		{start + `{"kind":"put","lock":"1"}`, trace.ErrDamaged, `"lock" cannot be a JSON string`},
		{start + `{"kind":"put"}`, trace.ErrDamaged, "put has no lock"},
		{start + `{"kind":"glock"}`, trace.ErrDamaged, `"glock"`},
		{start + `{"kind":"queue","lock":1,"owner":1}`, trace.ErrDamaged, "not NL, SH or EX"},
		{start + `{"kind":"sync","flags":["x"]}`, trace.ErrDamaged, `flag "x"`},
		{start + `{"kind":"sync","time_ns":-1}`, trace.ErrDamaged, "negative"},
		{start + `{"kind":"create","lock":1}`, trace.ErrDamaged, `neither "key" nor "start"`},
		{start + `{"kind":"create","lock":1,"key":"a","end":"b"}`, trace.ErrDamaged, "both"},
		{start + `{"kind":"create","lock":1,"key_hex":"f"}`, trace.ErrDamaged, "key_hex"},
		{start + `{"kind":"create","lock":1,"key":"` + "\xe9" + `"}`, trace.ErrDamaged, "UTF-8"},
	} {
		_, err := readAll([]byte(c.input))
		require.ErrorIs(t, err, c.is, "%.80q", c.input)
		require.ErrorContains(t, err, c.says)
	}
}

func TestAReadErrorIsNotTakenForACut(t *testing.T) {
	data := recordAwkward(t)
	for _, form := range [][]byte{data, asJSON(mustRead(t, data))} {
		var last error
		for _, last = range trace.Read(io.MultiReader(bytes.NewReader(form[:150]), iotest.ErrReader(os.ErrClosed))) {
			continue
		}
		require.ErrorIs(t, last, os.ErrClosed)
	}
}

func TestJSONAsEditorsSaveIt(t *testing.T) {
	clean := asJSON(mustRead(t, recordAwkward(t)))
	utf16, err := xunicode.UTF16(xunicode.LittleEndian, xunicode.UseBOM).NewEncoder().Bytes(clean)
	require.NoError(t, err)
	requireAwkward(t, utf16)
	edits := strings.NewReplacer("\n", " \r\n\r\n", `"EX"`, `"ex"`, `"create"`, `"Create"`)
	requireAwkward(t, []byte("\ufeff"+strings.TrimSpace(edits.Replace(string(clean)))))
}

// exercise checks that whatever is read prints safely and survives as JSON.
func exercise(t *testing.T, data []byte) {
	events, _ := readAll(data)
	for i := range events {
		requirePrintable(t, events[i].AppendLine(nil))
		requirePrintable(t, events[i].AppendJSON(nil))
	}
	again, _ := readAll(asJSON(events))
	require.Equal(t, string(asJSON(events)), string(asJSON(again)))
}

func FuzzRead(f *testing.F) {
	data := recordAwkward(f)
	f.Add(data)
	f.Add(asJSON(mustRead(f, data)))
	f.Fuzz(exercise)
}

// FuzzFrame gets past the checksum, which FuzzRead cannot.
func FuzzFrame(f *testing.F) {
	data := recordAwkward(f)
	f.Add(data[headerBytes+8:])
	f.Fuzz(func(t *testing.T, payload []byte) {
		file := binary.LittleEndian.AppendUint32(slices.Clone(data[:headerBytes]), uint32(len(payload)))
		file = binary.LittleEndian.AppendUint32(file, crc32.Checksum(payload, crc32.MakeTable(crc32.Castagnoli)))
		exercise(t, append(file, payload...))
	})
}
