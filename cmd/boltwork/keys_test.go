package main

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

func TestPutAndGet(t *testing.T) {
	s := newSession(t)
	s.says(0, "put db a one", "created a store in db")
	s.ok("put db '' ''")
	s.ok("put db -- -b -5")
	s.ok("put db --hex 00Ff --hex-values 0a00")
	s.given("\x1b[2J\xff\u009b\té\r\n").ok("put db raw -")
	s.given("68 65\n79\n").ok("put db spaced - --hex-values")

	for line, want := range map[string]string{
		"a": "one", "''": "", "-- -b": "-5", "-x 00ff": "\n\x00", "spaced": "hey", "raw": "\x1b[2J\xff\u009b\té\r\n",
		"a --hex-values": "6f6e65\n", "a --json": `{"key":"a","value":"one"}` + "\n",
	} {
		assert.Equal(t, want, s.ok("get db "+line), line)
	}
	assert.Equal(t, "one\n", s.onTerminal().ok("get db a"))
	assert.Equal(t, `\x1b[2J\xff\u009b`+"\té"+`\r`+"\n", s.onTerminal().ok("get db raw"))
	assert.Empty(t, s.says(1, "get db b", `key not found: "b"`))

	s.says(1, "put db a two --insert", `key exists: "a"`)
	assert.Equal(t, "one", s.ok("get db a"))
	s.ok("put db a three")
	assert.Equal(t, "three", s.ok("get db a"))
}

func TestPutWithATTL(t *testing.T) {
	s := newSession(t)
	s.ok("put db gone v --ttl 1ns")
	s.says(1, "get db gone", "not found")
	before := time.Now()
	s.ok("put db kept v --ttl 1h")
	var record struct{ Expires time.Time }
	require.NoError(t, json.Unmarshal([]byte(s.ok("get db kept --json")), &record))
	assert.WithinRange(t, record.Expires, before.Add(time.Hour), time.Now().Add(time.Hour))
}

const fiveKeys = `{"key":"a","value":"1"}
{"key":"b/1","value":"two words"}
{"key":"b/2","value":""}
{"key":"c\t","value":"\"é"}
{"key_hex":"ff","value":" x"}
`

func TestScan(t *testing.T) {
	s := newSession(t)
	s.given(fiveKeys).ok("load db -")
	for flags, want := range map[string]string{
		"":                          "a\t1\nb/1\ttwo words\nb/2\t\"\"\n\"c\\t\"\t\"\\\"é\"\n\"\\xff\"\t\" x\"\n",
		"--json":                    fiveKeys,
		"-k --prefix b/":            "b/1\nb/2\n",
		"-k --start b/2 --end d -r": "\"c\\t\"\nb/2\n",
		"-k --prefix b --start b/2": "b/2\n",
		"-k --end c -r -n 2":        "b/2\nb/1\n",
		"-x --prefix ff":            "ff\t\" x\"\n",
		"--hex-values -n 1":         "a\t31\n",
		"-k --json -n 1":            `{"key":"a"}` + "\n",
		"--count":                   "5\n",
		"--count --limit 3 --json":  `{"count":3}` + "\n",
		"--limit 0":                 "",
		"--end ''":                  "",
		"--prefix z":                "",
	} {
		assert.Equal(t, want, s.ok("scan db "+flags), flags)
	}
}

func TestDelete(t *testing.T) {
	s := newSession(t)
	for _, c := range [][3]string{
		{"a b/2 a nothing", "deleted 2 keys", "622f31 6309 ff"},
		{"-x ff", "deleted 1 key\n", "61 622f31 622f32 6309"},
		{"--prefix b", "deleted 2 keys", "61 6309 ff"},
		{"--start b/2 --end d", "deleted 2 keys", "61 622f31 ff"},
		{"--all", "deleted 5 keys", ""},
	} {
		s.given(fiveKeys).ok("load db -")
		s.says(0, "delete db "+c[0], c[1])
		assert.Equal(t, c[2], strings.Join(strings.Fields(s.ok("scan db -kx")), " "), c[0])
	}
}

func TestWrongCalls(t *testing.T) {
	s := newSession(t)
	for line, message := range map[string]string{
		"":                           "a command is needed",
		"scna db":                    "did you mean scan?",
		"get db":                     "KEY is missing",
		"get '' k":                   "DIR is empty",
		"dump db ''":                 "FILE is empty",
		"put db k two words":         `unexpected argument "words"`,
		"put db k -5":                `goes after "--"`,
		"put db k v --ttl 0s":        "must be positive",
		"put db k v --ttl 5":         "missing unit",
		"put db -x 0g v":             "hexadecimal",
		"put db k v --hex-values":    "hexadecimal",
		"scan db --start b --end a":  "lower bound",
		"scan db --limit -1":         "negative",
		"delete db":                  "give one of",
		"delete db k --prefix a":     "give one of",
		"delete db --all --prefix a": "give one of",
		"delete db --prefix ''":      "--prefix is empty",
		"delete db --start ''":       "--start is empty",
		"salvage db":                 "NEWDIR is missing",
		"\x1b[2J":                    `\x1b[2J`,
		"scan db --\x1b[2J":          `\x1b[2J`,

		"put db " + strings.Repeat("k", kv.MaxKeySize+1) + " v": "the limit is 16384",
	} {
		assert.Empty(t, s.says(2, line, message))
	}
	assert.Len(t, s.tree("."), 1)
}

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	s := newSession(t)
	for _, cmd := range rootCommand().Commands() {
		if !cmd.HasSubCommands() {
			assert.Regexp(t, `Examples:\n(.*\n)*.*boltwork `+cmd.Name(), s.ok(cmd.Name()+" --help"))
		}
	}
	assert.Contains(t, s.ok("--version"), "boltwork version ")
}

func TestControlBytesAreNeverShownRaw(t *testing.T) {
	const nasty = "\x1b]0;x\a\x7f\u009b\u202e\r"
	s := newSession(t).onTerminal()
	s.crashed(func(ctx context.Context, db *kv.DB) error {
		for _, text := range []string{nasty, "\x7f", "\u009b", "\u202e"} {
			require.NoError(t, db.Put(ctx, []byte(text), []byte(text)))
			require.NoError(t, db.AdvanceID(ctx, text, 1))
		}
		return nil
	})
	s.write("bad", `{"`+nasty)
	for _, line := range []string{
		"scan db", "scan db --json", "dump db", "wal db", "wal db --json", "info db", "info db --json", "get db \x7f", "get db \u009b --json",
		"get db \x1b", "get \x1b k", "load db bad", "load db \x1b", "backup db -", "export-bolt db - --allow-loss", "scan db -b \x1b",
	} {
		_, stdout, stderr := s.call(line)
		assert.NotEmpty(t, stdout+stderr, line)
		assert.False(t, strings.ContainsAny(stdout+stderr, "\x00\x1b\a\x7f\u009b\u202e\r"), "%q: %q", line, stdout+stderr)
	}
}
