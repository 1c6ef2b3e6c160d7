package dump

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	utf "golang.org/x/text/encoding/unicode"

	"github.com/boltwork/boltwork/kv"
)

// rewrite reads a dump and writes it again, sequences aside.
func rewrite(d *Reader) (string, error) {
	var out []byte
	for r, err := range d.Records() {
		if err != nil {
			return "", err
		}
		out = Encoder{}.AppendRecord(out, r)
	}
	return string(out), nil
}

func fromString(s string) *Reader { return NewReader(strings.NewReader(s)) }

func inUTF16(t *testing.T, order utf.Endianness, s string) string {
	s, err := utf.UTF16(order, utf.UseBOM).NewEncoder().String(s)
	require.NoError(t, err)
	return s
}

func TestWhatIsWritten(t *testing.T) {
	at := time.Date(2030, 1, 2, 4, 4, 5, 6, time.FixedZone("", 3600))
	for _, c := range []struct {
		Encoder
		key, value string
		expires    time.Time
		want       string
	}{
		{want: `{"key":"","value":""}`},
		{key: "<é>", value: "a\t\"😀\\\r\n", want: `{"key":"<é>","value":"a\t\"😀\\\r\n"}`},
		{key: "a\x00", value: "a\xff", want: `{"key_hex":"6100","value_base64":"Yf8="}`},
		{key: "\x7f", value: "\u009b", want: `{"key_hex":"7f","value_base64":"wps="}`},
		{key: "\u202e", value: "\u2028\ufffd", want: `{"key":"\u202e","value":"\u2028\ufffd"}`},
		{key: "k", expires: at, want: `{"key":"k","value":"","expires":"2030-01-02T03:04:05.000000006Z"}`},
		{Encoder: Encoder{HexKeys: true, HexValues: true}, key: "k", value: "v", want: `{"key_hex":"6b","value_hex":"76"}`},
		{Encoder: Encoder{KeysOnly: true}, key: "k", value: "v", want: `{"key":"k"}`},
	} {
		assert.Equal(t, c.want+"\n", string(c.AppendRecord(nil, kv.Record{Key: []byte(c.key), Value: []byte(c.value), Expires: c.expires})))
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const a, b = `{"key":"é","value":"😀"}`, `{"key":"b","value":""}`
	const clean = a + "\n" + b + "\n"
	for name, file := range map[string]string{
		"no last newline": a + "\n" + b,
		"CRLF":            a + "\r\n" + b + "\r\n",
		"blank lines":     "\n \t\n" + a + "\n\r\n  " + b + " \n\n",
		"joined, BOMs":    "\ufeff" + a + "\n\ufeff" + b + "\n",
		"UTF-16LE":        inUTF16(t, utf.LittleEndian, clean),
		"UTF-16BE":        inUTF16(t, utf.BigEndian, clean),
		"other spellings": `{ "value": "\ud83d\ude00", "\u006bey_hex": "C3a9" }` + "\n" + `{"key_base64":"Yg==","value_hex":"","expires":null}`,
	} {
		got, err := rewrite(NewReader(iotest.OneByteReader(strings.NewReader(file))))
		require.NoError(t, err, name)
		assert.Equal(t, clean, got, name)
	}
}

var badLines = map[string]string{
	`{"key":"a","vaule":"b"}`:                         `unknown field "vaule"`,
	`{"Key":"a","value":"b"}`:                         `unknown field "Key"`,
	`{"key":"a","value":"b","value":"c"}`:             `"value" is given twice`,
	`{"key":"a","key_hex":"62","value":"c"}`:          `"key" is given twice`,
	`{"key":"a"}`:                                     `"value" is missing`,
	`{"value":"a"}`:                                   `"key" is missing`,
	`{"key":"a","value":null}`:                        `must be a JSON string`,
	`{"key":7,"value":""}`:                            `must be a JSON string`,
	`{"key":"a","value":{"b":1}}`:                     `must be a JSON string`,
	"{\"key\":\"caf\xe9\",\"value\":\"\"}":            `invalid UTF-8`,
	`{"key":"\ud800 and more","value":""}`:            `surrogate`,
	`{"key":"","value":"\udc00"}`:                     `surrogate`,
	`{"key_hex":"abc","value":""}`:                    `"key_hex": encoding/hex: odd length`,
	`{"key":"","value_base64":"YQ"}`:                  `"value_base64": illegal base64`,
	`{"key":"","value_base64":"YR=="}`:                `"value_base64": illegal base64`,
	`{"key":"","value":"","expires":"2030-01-02"}`:    `is not a time`,
	`{"key":"","value":"","expires":1893456000}`:      `must be a JSON string`,
	`{"key":"a","value":"b",}`:                        `bad JSON at ",}"`,
	`{"key":"a","value":"b"},`:                        `"," follows the object`,
	`{"key":"a","value":"b"}` + "\r" + `{"key":"c"}`:  `follows the object`,
	`{"key":"a","val`:                                 `cut short`,
	`{`:                                               `jq -c .`,
	`[{"key":"a","value":"b"}]`:                       `a JSON array`,
	"key,value":                                       `is not a JSON object`,
	"\x00\x01":                                        `boltwork restore`,
	`{"sequence":"s"}`:                                `"last" is missing`,
	`{"sequence":"s","last":-1}`:                      `whole number`,
	`{"sequence":"s","last":1e3}`:                     `whole number`,
	`{"sequence":"s","last":9223372036854775808}`:     `whole number`,
	`{"sequence":"s","last":1,"key":"a","value":"b"}`: `a line apart`,
	`{"key":"` + strings.Repeat("k", 16<<10+1) + `"}`: `16385 bytes; the limit is 16384`,
	`{"sequence":"` + strings.Repeat("s", 257) + `"}`: `257 bytes; the limit is 256`,
	Incomplete: `records are missing`,
}

func TestABadLineIsNamed(t *testing.T) {
	for line, want := range badLines {
		_, err := rewrite(fromString(`{"key":"a","value":"b"}` + "\n\n" + line + "\n"))
		require.ErrorContains(t, err, want, line)
		assert.ErrorContains(t, err, "line 3: ", line)
	}
}

func TestEscapes(t *testing.T) {
	for _, tail := range []string{"", `\u00e9`} {
		var want string
		quoted := `"a\"\\\/\b\f\n\r\t\\u` + tail + `"`
		require.NoError(t, json.Unmarshal([]byte(quoted), &want))
		var p parser
		require.NoError(t, p.parse([]byte(`{"key":`+quoted+`,"value":"\n"}`)))
		assert.Equal(t, want, string(p.record().Key))
	}
}

func TestTimes(t *testing.T) {
	for _, at := range []string{"2030-01-02T05:04:05+02:00", "2030-01-02 03:04:05Z", "2030-01-02t03:04:05.000z"} {
		got, err := rewrite(fromString(`{"key":"","value":"","expires":"` + at + `"}`))
		require.NoError(t, err)
		assert.Contains(t, got, `"2030-01-02T03:04:05Z"`)
	}
}

func TestALoneSurrogateInUTF16(t *testing.T) {
	file := inUTF16(t, utf.BigEndian, `{"key":"?","value":""}`)
	_, err := rewrite(fromString(strings.Replace(file, "\x00?", "\xd8\x00", 1)))
	assert.ErrorContains(t, err, "line 1: invalid UTF-16")
}

func TestSequences(t *testing.T) {
	var e Encoder
	file := e.AppendSequence(e.AppendSequence(e.AppendSequence(nil, "a", 9), "\xff", 1<<63-1), "a", 2)
	d := NewReader(bytes.NewReader(file))
	records, err := rewrite(d)
	require.NoError(t, err)
	assert.Empty(t, records)
	assert.Equal(t, map[string]uint64{"a": 9, "\xff": 1<<63 - 1}, d.Sequences)

	for i := range kv.MaxSequences {
		file = e.AppendSequence(file, fmt.Sprint(i), 1)
	}
	_, err = rewrite(NewReader(bytes.NewReader(file)))
	assert.ErrorIs(t, err, kv.ErrTooLarge)
}

func TestLongLines(t *testing.T) {
	line := func(size int) string { return `{"key":"","value":"` + strings.Repeat("v", size-22) + "\"}\n" }
	file := line(bufferSize) + line(bufferSize+1) + line(22) + line(5*bufferSize)
	got, err := rewrite(fromString(file))
	require.NoError(t, err)
	assert.True(t, got == file)

	endless := strings.NewReader(line(20 * bufferSize))
	d := NewReader(endless)
	d.maxLine = 3 * bufferSize
	_, err = rewrite(d)
	require.ErrorIs(t, err, kv.ErrTooLarge)
	assert.Greater(t, endless.Len(), 10*bufferSize, "it read on past the limit")
}

func TestAFailedReadIsNotTheEnd(t *testing.T) {
	failed := errors.New("failed")
	for _, before := range []string{"", `{"key":"a","value":"b"}`} {
		_, err := rewrite(NewReader(io.MultiReader(strings.NewReader(before), iotest.ErrReader(failed))))
		assert.ErrorIs(t, err, failed)
	}
}

func TestAhead(t *testing.T) {
	var file []byte
	for i := range 4 * lotRecords {
		file = Encoder{}.AppendRecord(file, kv.Record{Key: fmt.Append(nil, i), Value: bytes.Repeat([]byte{byte(i)}, i%200)})
	}
	synctest.Test(t, func(t *testing.T) { // which fails if a goroutine is left waiting
		var again []byte
		var failure error
		for r, err := range Ahead(fromString(string(file) + "oops").Records()) {
			if failure = err; err == nil {
				again = Encoder{}.AppendRecord(again, r)
			}
		}
		assert.True(t, bytes.Equal(file, again))
		assert.ErrorContains(t, failure, fmt.Sprint("line ", 4*lotRecords+1))
		for _, err := range Ahead(fromString(string(file)).Records()) {
			require.NoError(t, err)
			break
		}
	})
}

// FuzzRead requires that what is accepted is written and read again unchanged.
func FuzzRead(f *testing.F) {
	for line := range badLines {
		f.Add(line[:min(len(line), 100)])
	}
	f.Add(`{"key_hex":"00","value":"\ud83d\ude00\n","expires":"2030-01-02T03:04:05+01:00"}` + "\r\n" + `{"sequence":"s","last":1}`)
	f.Fuzz(func(t *testing.T, file string) {
		once, err := rewrite(fromString(file))
		if err != nil {
			require.ErrorAs(t, err, new(*LineError))
			return
		}
		twice, err := rewrite(fromString(once))
		require.NoError(t, err)
		require.Equal(t, once, twice)
	})
}

// FuzzRoundTrip requires that any record survives, in a line that is safe on a
// terminal and that another JSON parser reads alike.
func FuzzRoundTrip(f *testing.F) {
	f.Add([]byte("k\"\\"), []byte("é\u202e\n"), int64(0))
	f.Add([]byte("\x1b[2J"), []byte("\xed\xa0\x80"), int64(1<<63-1))
	f.Fuzz(func(t *testing.T, key, value []byte, expiry int64) {
		want := kv.Record{Key: key[:min(len(key), kv.MaxKeySize)], Value: value}
		if expiry > 0 {
			want.Expires = time.Unix(0, expiry)
		}
		line := Encoder{}.AppendRecord(nil, want)
		require.True(t, utf8.Valid(line))
		require.Equal(t, len(line)-1, bytes.IndexFunc(line, unicode.IsControl))
		var fields map[string]string
		require.NoError(t, json.Unmarshal(line, &fields))
		if text, ok := fields["value"]; ok {
			require.Equal(t, string(value), text)
		}
		count := 0
		for got, err := range NewReader(bytes.NewReader(line)).Records() {
			require.NoError(t, err)
			require.Equal(t, string(want.Key), string(got.Key))
			require.Equal(t, string(want.Value), string(got.Value))
			require.True(t, want.Expires.Equal(got.Expires))
			count++
		}
		require.Equal(t, 1, count)
	})
}

func BenchmarkCodec(b *testing.B) {
	for name, unit := range map[string]string{"text": "sixteen letters ", "json": `{"id":17,"é":2}`, "binary": "sixteen bytes \x00\xff"} {
		record := kv.Record{Key: []byte("user/0000000001"), Value: bytes.Repeat([]byte(unit), 64)}
		line := Encoder{}.AppendRecord(nil, record)
		b.Run("write/"+name, func(b *testing.B) {
			b.SetBytes(int64(len(record.Value)))
			for b.Loop() {
				line = Encoder{}.AppendRecord(line[:0], record)
			}
		})
		b.Run("read/"+name, func(b *testing.B) {
			file := bytes.Repeat(line, 1000)
			b.SetBytes(1000 * int64(len(record.Value)))
			for b.Loop() {
				for _, err := range NewReader(bytes.NewReader(file)).Records() {
					if err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
}
