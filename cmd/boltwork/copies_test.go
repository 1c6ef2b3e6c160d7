package main

import (
	"context"
	"errors"
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"github.com/boltwork/boltwork/kv"
)

const everyKind = `{"sequence":"orders","last":41}
{"key":"","value":"the empty key"}
{"key_hex":"0001","value_base64":"3q2+7w=="}
{"key":"later","value":"","expires":"2200-01-02T03:04:05.000000006Z"}
`

func TestCopiesKeepEverything(t *testing.T) {
	s := newSession(t)
	s.write("in.jsonl", everyKind+`{"key":"past","value":"","expires":"2001-01-01T00:00:00Z"}`)
	s.says(0, "load db in.jsonl", "loaded 4 records (1 had already expired) and 1 sequence")
	assert.Equal(t, everyKind, s.ok("dump db"))
	s.ok("dump db out.jsonl")
	assert.Equal(t, everyKind, s.read("out.jsonl"))

	s.ok("backup db db.backup")
	s.ok("restore a db.backup")
	s.given(s.ok("backup db -")).ok("restore b -")
	for _, dir := range []string{"a", "b"} {
		assert.Equal(t, everyKind, s.ok("dump "+dir+" -"))
	}
	s.with("db", func(ctx context.Context, db *kv.DB) error {
		id, err := db.NextID(ctx, "orders")
		assert.EqualValues(t, 42, id)
		return err
	})
}

func TestLoadReplacesAndKeeps(t *testing.T) {
	s := newSession(t)
	s.ok("put db a old")
	s.ok("put db b kept")
	s.given(`{"key":"c","value":"first"}` + "\n" + `{"key":"a","value":"new"}` + "\n" + `{"key":"c","value":"last"}`).ok("load db -")
	assert.Equal(t, "a\tnew\nb\tkept\nc\tlast\n", s.ok("scan db"))
}

func TestABadLineLoadsNothing(t *testing.T) {
	s := newSession(t)
	s.ok("put db later old")
	s.write("in.jsonl", everyKind+`{"key":"k","vaule":"v"}`)
	s.says(1, "load db in.jsonl", `in.jsonl: line 5: unknown field "vaule"`)
	assert.Equal(t, `{"key":"later","value":"old"}`+"\n", s.ok("dump db"))
}

var largest = flag.Bool("largest", false, "copy a value of the greatest size, which takes a gigabyte of memory")

func TestALargeValue(t *testing.T) {
	s := newSession(t)
	value := strings.Repeat("\x00\x01\x02\xff", bufferSize)
	if *largest {
		value = strings.Repeat(value[:4], kv.MaxValueSize/4)
		s.given(value+"!").says(1, "put a k -", "too large")
	}
	s.given(value).ok("put a k -")
	s.given(s.ok("dump a")).ok("load b -")
	assert.True(t, s.ok("get b k") == value)
}

func TestRestoreRefuses(t *testing.T) {
	s := newSession(t)
	s.sharded()
	backup := s.ok("backup db -")
	s.write("cut", backup[:len(backup)-1])
	s.write("flipped", strings.Replace(backup, "value 0500", "value 0501", 1))
	s.write("whole", backup)
	before := s.tree(".")
	s.says(1, "restore new/db cut", "cut: corrupt")
	s.says(1, "restore new/db flipped", "flipped: corrupt")
	s.given(everyKind).says(1, "restore new/db -", "standard input: ")
	s.says(1, "restore db whole", "db already holds data")
	assert.Equal(t, before, s.tree("."))
}

// writeBolt makes a bbolt file with a nested bucket, an empty one and a sequence.
func writeBolt(t *testing.T, path, top string) {
	db, err := bbolt.Open(path, 0o600, nil)
	require.NoError(t, err)
	require.NoError(t, errors.Join(db.Update(func(tx *bbolt.Tx) error {
		outer, err := tx.CreateBucket([]byte(top))
		require.NoError(t, err)
		inner, err := outer.CreateBucket([]byte("inner"))
		require.NoError(t, err)
		_, err = outer.CreateBucket([]byte("empty"))
		return errors.Join(err, inner.SetSequence(7), inner.Put([]byte("k"), []byte("deep")),
			outer.Put([]byte("ann"), []byte("1")), outer.Put([]byte("bob"), nil), outer.Put([]byte("zoe"), []byte("3")))
	}), db.Close()))
}

func TestImportAndReadBuckets(t *testing.T) {
	s := newSession(t)
	writeBolt(t, "users.db", "users")
	writeBolt(t, "other.db", "other")
	source := s.read("users.db")
	s.says(0, "import-bolt db users.db", "imported 4 keys in 3 buckets")
	assert.Equal(t, source, s.read("users.db"))
	s.says(1, "import-bolt db other.db", "--alongside")
	s.given(s.read("other.db")).ok("import-bolt db - --alongside")

	for line, want := range map[string]string{
		"scan db --buckets":                     "other\nusers\n",
		"scan db --buckets -b users":            "empty\ninner\n",
		"scan db -b users":                      "ann\t1\nbob\t\"\"\nzoe\t3\n",
		"scan db -b users -k -r -n 2":           "zoe\nbob\n",
		"scan db -b users -c --start b --end z": "1\n",
		"scan db -b users -b empty":             "",
		"get db -b users bob":                   "",
		"get db -b users -b inner k --json":     `{"key":"k","value":"deep"}` + "\n",
	} {
		assert.Equal(t, want, s.ok(line), line)
	}
	s.says(1, "scan db -b user", `bucket not found: "user"`)
	s.says(1, "get db -b users inner", "is a bucket")
	s.says(1, "get db -b users carl", "key not found")
}

func TestExport(t *testing.T) {
	s := newSession(t)
	writeBolt(t, "in.db", "kv")
	s.ok("import-bolt db in.db")
	s.given(s.ok("export-bolt db -")).ok("import-bolt again -")
	assert.Equal(t, s.ok("dump db"), s.ok("dump again"))

	s.ok("put db plain v --ttl 1h")
	s.says(1, "export-bolt db out.db --allow-loss", "--plain-bucket")
	s.says(1, "export-bolt db out.db --plain-bucket rest", "--allow-loss")
	assert.NoFileExists(t, "out.db")
	s.says(0, "export-bolt db out.db --plain-bucket rest --allow-loss", "left out: ")
	db, err := bbolt.Open("out.db", 0, &bbolt.Options{ReadOnly: true})
	require.NoError(t, err)
	require.NoError(t, errors.Join(db.View(func(tx *bbolt.Tx) error {
		assert.Equal(t, "v", string(tx.Bucket([]byte("rest")).Get([]byte("plain"))))
		assert.EqualValues(t, 7, tx.Bucket([]byte("kv")).Bucket([]byte("inner")).Sequence())
		return nil
	}), db.Close()))
}

func TestNothingIsOverwrittenUnasked(t *testing.T) {
	s := newSession(t)
	s.ok("put db k v")
	for _, command := range []string{"dump", "backup", "export-bolt"} {
		s.write("out", "precious")
		before := s.tree(".")
		s.says(1, command+" db out", "--force")
		s.says(1, command+" missing out --force", "missing")
		s.says(1, command+" db db/MANIFEST --force", "inside the store")
		s.says(1, command+" db db/new", "inside the store")
		s.says(1, command+" db . --force", "is a directory")
		s.says(1, command+" db nowhere/out", "nowhere")
		s.ok(command + " db " + os.DevNull)
		assert.Equal(t, before, s.tree("."))
		s.ok(command + " db out --force")
		assert.NotContains(t, s.read("out"), "precious")
		assert.Len(t, s.tree("."), len(before))
	}
}

func TestAFileThatAppearsMeanwhileIsKept(t *testing.T) {
	s := newSession(t)
	cmd := rootCommand()
	cmd.SetContext(t.Context())
	var out output
	require.NoError(t, out.choose(cmd, "out", "db"))
	assert.ErrorContains(t, out.publish(func(scratch string) error {
		s.write(scratch, "ours")
		s.write("out", "theirs")
		return nil
	}), "out exists")
	assert.Equal(t, map[string]string{".": "/", "out": "theirs"}, s.tree("."))
}
