package main

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

// A session calls commands in a directory of its own.
type session struct {
	*testing.T
	stdin    string
	terminal bool // standard output is one
}

type screen struct{ strings.Builder }

func newSession(t *testing.T) session {
	t.Chdir(t.TempDir())
	actual := isTerminal
	isTerminal = func(w io.Writer) bool { _, ok := w.(*screen); return ok }
	t.Cleanup(func() { isTerminal = actual })
	return session{T: t}
}

func (s session) given(stdin string) session { s.stdin = stdin; return s }
func (s session) onTerminal() session        { s.terminal = true; return s }

// call runs a command line, in which a pair of single quotes is an empty argument.
func (s session) call(line string) (status int, stdout, stderr string) {
	var shown screen
	var errs strings.Builder
	var out io.Writer = &shown.Builder
	if s.terminal {
		out = &shown
	}
	args := strings.Fields(line)
	for i := range args {
		args[i] = strings.Trim(args[i], "'")
	}
	status = run(s.Context(), args, strings.NewReader(s.stdin), out, &errs)
	return status, shown.String(), errs.String()
}

// ok requires success, and returns the output.
func (s session) ok(line string) string {
	s.Helper()
	status, stdout, stderr := s.call(line)
	require.Zero(s, status, "%s: %s", line, stderr)
	return stdout
}

// says requires an exit status and a message, and returns the output.
func (s session) says(wantStatus int, line, message string) string {
	s.Helper()
	status, stdout, stderr := s.call(line)
	assert.Equal(s, wantStatus, status, "%s: %s", line, stderr)
	assert.Contains(s, stderr, message, line)
	return stdout
}

func (s session) write(path, data string) {
	require.NoError(s, os.WriteFile(path, []byte(data), 0o600))
}

func (s session) read(path string) string {
	data, err := os.ReadFile(path)
	require.NoError(s, err)
	return string(data)
}

// tree returns the contents of every file under dir, and "/" for each directory.
func (s session) tree(dir string) map[string]string {
	tree := make(map[string]string)
	require.NoError(s, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if tree[path] = "/"; err == nil && !e.IsDir() {
			tree[path] = s.read(path)
		}
		return err
	}))
	return tree
}

// with runs use on the store in dir, which has small shards.
func (s session) with(dir string, use func(context.Context, *kv.DB) error) {
	s.Helper()
	require.NoError(s, withStore(dir, &kv.Options{ShardSize: 32 << 10}, func(db *kv.DB) error { return use(s.Context(), db) }))
}

// sharded makes "db", a store of several shards, whose keys are k0000 to k0999.
func (s session) sharded() {
	s.with("db", func(ctx context.Context, db *kv.DB) error {
		return db.Load(ctx, func(yield func(kv.Record, error) bool) {
			for i := 0; i < 1000 && yield(kv.Record{Key: fmt.Appendf(nil, "k%04d", i), Value: fmt.Appendf(nil, "value %04d%90s", i, ".")}, nil); {
				i++
			}
		})
	})
}

// crashed makes "db", a store whose commits by write are only in the log.
func (s session) crashed(write func(context.Context, *kv.DB) error) {
	s.Helper()
	live := s.TempDir()
	for range 10 { // until the copy is not overtaken by a checkpoint
		require.NoError(s, os.RemoveAll("db"))
		require.NoError(s, os.RemoveAll(live))
		copied := false
		s.with(live, func(ctx context.Context, db *kv.DB) error {
			err := write(ctx, db)
			copied = os.CopyFS("db", os.DirFS(live)) == nil && db.Stats().Checkpoints == 0
			return err
		})
		if copied {
			return
		}
	}
	s.Fatal("every copy was overtaken")
}

// spoil changes a byte of every copy of some text in dir's files.
func (s session) spoil(dir, text string) {
	found := false
	for path, data := range s.tree(dir) {
		if strings.Contains(data, text) {
			s.write(path, strings.ReplaceAll(data, text, "#"+text[1:]))
			found = true
		}
	}
	require.True(s, found, "no file has %q", text)
}
