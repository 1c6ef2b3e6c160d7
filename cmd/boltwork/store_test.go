package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

var readingCommands = []string{"get DIR k", "scan DIR", "info DIR", "check DIR", "dump DIR", "backup DIR -", "export-bolt DIR -", "wal DIR"}

func putK(ctx context.Context, db *kv.DB) error { return db.Put(ctx, []byte("k"), []byte("v")) }

func TestReadingChangesNothing(t *testing.T) {
	s := newSession(t)
	s.crashed(putK)
	before := s.tree(".")
	for _, line := range readingCommands {
		assert.NotEmpty(t, s.ok(strings.Replace(line, "DIR", "db", 1)), line)
	}
	assert.Equal(t, "v", s.ok("get db k"))
	assert.Contains(t, s.ok("info db"), "was not closed")
	assert.True(t, assert.ObjectsAreEqual(before, s.tree(".")))
}

func TestAFailureInTheWrongPlaceLeavesNothing(t *testing.T) {
	s := newSession(t)
	require.NoError(t, errors.Join(os.Mkdir("empty", 0o700), os.Mkdir("photos", 0o700)))
	s.write("photos/cat.jpg", "meow")
	s.write("bad", everyKind+"oops")
	before := s.tree(".")
	for _, dir := range []string{"missing", "a/b/c/", "empty", "photos", "bad"} {
		for _, line := range append([]string{
			"delete DIR k", "compact DIR", "load DIR bad", "load DIR absent", "load DIR photos", "restore DIR bad",
			"import-bolt DIR bad", "import-bolt DIR absent", "salvage DIR x/y", "salvage absent DIR", "backup DIR out",
		}, readingCommands...) {
			line = strings.Replace(line, "DIR", dir, 1)
			assert.Empty(t, s.says(1, line, "boltwork: "), line)
			require.Equal(t, before, s.tree("."), line)
		}
	}
	s.says(1, "put photos k v", "not a Boltwork store")
	assert.Equal(t, before, s.tree("."))
}

func TestAStoreInUseIsRefused(t *testing.T) {
	s := newSession(t)
	s.with("db", func(ctx context.Context, db *kv.DB) error {
		for _, line := range append([]string{"put DIR k v", "load DIR -", "salvage DIR new"}, readingCommands...) {
			s.says(1, strings.Replace(line, "DIR", "db", 1), "open elsewhere")
		}
		return putK(ctx, db)
	})
	assert.Equal(t, "v", s.ok("get db k"))
}

func decoded[T any](t *testing.T, text string) (out T) {
	require.NoError(t, json.Unmarshal([]byte(text), &out), text)
	return out
}

func TestInfoAndCompact(t *testing.T) {
	s := newSession(t)
	s.sharded()
	s.with("db", func(ctx context.Context, db *kv.DB) error { return db.AdvanceID(ctx, "s", 9) })
	assert.Regexp(t, `(?s)^Records +1,000\n.*\n"s" +9\n.*\["", "k0`, s.ok("info db"))
	assert.NotContains(t, s.ok("info db"), "was not closed")
	before := decoded[storeInfo](t, s.ok("info db --json"))
	assert.EqualValues(t, 1000, before.Records)
	require.Greater(t, len(before.Shards), 2)
	assert.Equal(t, before.Shards[1].Range.StartHex, *before.Shards[0].Range.EndHex)

	s.ok("delete db --start k0010")
	s.says(0, "compact db", "compacted from ")
	after := decoded[storeInfo](t, s.ok("info db --json"))
	assert.EqualValues(t, 10, after.Records)
	assert.Less(t, after.DiskBytes, before.DiskBytes/2)
}

func TestDamageIsFoundAndSalvaged(t *testing.T) {
	s := newSession(t)
	s.sharded()
	assert.Regexp(t, `^ok: 1,000 records in \d+ shards`, s.ok("check db"))
	assert.Equal(t, "copied 1,000 records\nnothing is lost\n", s.ok("salvage db whole"))
	s.says(1, "salvage db whole", "already holds data")

	s.spoil("db", "value 0100")
	s.spoil("db", "value 0900")
	before := s.tree(".")
	assert.Equal(t, 2, strings.Count(s.says(1, "check db", "boltwork salvage"), "damaged: "))
	report := decoded[checkReport](t, s.says(1, "check db --json", "damaged"))
	assert.False(t, report.OK)
	assert.Len(t, report.Damage, 2)
	assert.Empty(t, s.says(1, "scan db --count", "corrupt"))
	s.says(1, "get db k0100", "corrupt")
	for _, command := range []string{"dump", "backup", "export-bolt"} {
		s.says(1, command+" db out", "corrupt")
	}
	s.given(s.says(1, "dump db", "corrupt")).says(1, "load part -", "records are missing")
	assert.True(t, assert.ObjectsAreEqual(before, s.tree(".")))

	assert.Contains(t, s.says(1, "salvage db a", "may lack"), "are lost")
	salvaged := decoded[salvageInfo](t, s.says(1, "salvage db b --json", "may lack"))
	assert.Len(t, salvaged.Lost, 2)
	assert.Greater(t, salvaged.Records, int64(900))
	assert.Equal(t, strconv.FormatInt(salvaged.Records, 10)+"\n", s.ok("scan b --count"))

	require.NoError(t, os.Remove(filepath.Join("whole", "MANIFEST")))
	assert.Contains(t, s.says(1, "check whole", "damaged"), "MANIFEST: it is missing")
	s.says(1, "put whole k v", "corrupt")
	assert.Contains(t, s.says(1, "salvage whole c", "may lack"), "copied 1,000 records\nthe manifest is of no use")
}

func TestWal(t *testing.T) {
	s := newSession(t)
	s.crashed(func(ctx context.Context, db *kv.DB) error {
		return errors.Join(db.Put(ctx, []byte("a"), []byte("first value"), kv.ExpiresAt(time.Unix(4e9, 0))),
			db.Update(ctx, func(tx *kv.Tx) error {
				return errors.Join(tx.Delete([]byte("b")), tx.DeleteRange(kv.Prefix([]byte("c"))), tx.DeleteRange(kv.Between([]byte("x"), nil)))
			}), db.AdvanceID(ctx, "s", 5))
	})
	assert.ElementsMatch(t, []string{
		"1\tput\ta\tfirst value\texpires 2096-10-02T07:06:40Z", "2\tdelete\tb", "2\tdelete-range\tc\td", "2\tdelete-range\tx", "3\treserve\ts\t5", "",
	}, strings.Split(s.ok("wal db"), "\n"))
	assert.ElementsMatch(t, []string{
		`{"commit":1,"op":"put","key":"a","value":"first value","expires":"2096-10-02T07:06:40Z"}`,
		`{"commit":2,"op":"delete","key":"b"}`,
		`{"commit":2,"op":"delete-range","start":"c","end":"d"}`,
		`{"commit":2,"op":"delete-range","start":"x"}`,
		`{"commit":3,"op":"reserve","sequence":"s","last":5}`, "",
	}, strings.Split(s.ok("wal db --json"), "\n"))

	s.spoil("db", "first value")
	s.says(1, "wal db", "corrupt")
	s.ok("put closed k v")
	assert.Empty(t, s.says(0, "wal closed", "nothing to replay"))
}

type failingWriter struct{ error }

func (w failingWriter) Write([]byte) (int, error) { return 0, w.error }

func TestOutputThatFails(t *testing.T) {
	s := newSession(t)
	s.crashed(putK)
	for _, line := range readingCommands {
		args := strings.Fields(strings.Replace(line, "DIR", "db", 1))
		var stderr strings.Builder
		status := run(t.Context(), args, nil, failingWriter{syscall.EPIPE}, &stderr)
		if strings.HasSuffix(line, "-") {
			assert.Equal(t, 1, status, "part of a copy is no success: %s", line)
		} else {
			assert.Zero(t, status, line)
			assert.Empty(t, stderr.String(), line)
		}
		assert.Equal(t, 1, run(t.Context(), args, nil, failingWriter{syscall.ENOSPC}, io.Discard), line)
	}
}

func TestAnInterruptLeavesNothing(t *testing.T) {
	s := newSession(t)
	s.sharded()
	backup, before := s.ok("backup db -"), s.tree(".")
	for line, begun := range map[string]string{
		"load new -": everyKind, "restore new -": backup[:len(backup)-1], "put new k -": "v", "import-bolt new -": "x",
	} {
		stdin, w := io.Pipe()
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			_, _ = io.WriteString(w, begun)
			cancel()
		}()
		var stderr strings.Builder
		assert.Equal(t, 1, run(ctx, strings.Fields(line), stdin, io.Discard, &stderr), line)
		assert.Equal(t, "boltwork: interrupted\n", stderr.String(), line)
		assert.Equal(t, 1, run(ctx, strings.Fields("backup db out"), nil, io.Discard, io.Discard))
		require.NoError(t, w.Close())
	}
	assert.True(t, assert.ObjectsAreEqual(before, s.tree(".")))
}

func TestProgressShowsOnlyOnATerminalAndForLongWork(t *testing.T) {
	newSession(t)
	synctest.Test(t, func(t *testing.T) {
		work := func(w io.Writer, steps int) {
			cmd := rootCommand()
			cmd.SetContext(t.Context())
			cmd.SetErr(w)
			require.NoError(t, withMeter(cmd, "working", func(m *meter) error {
				m.total.Store(4)
				for range steps {
					m.done.Add(1)
					time.Sleep(quietStart * 7 / 8)
				}
				return nil
			}))
		}
		var short, long, piped screen
		work(&short, 1)
		work(&piped.Builder, 4)
		work(&long, 4)
		assert.Empty(t, short.String()+piped.String())
		assert.Regexp(t, `(?s)working +50%.*working: finishing.*\r *\r$`, long.String())
	})
}
