package isolationtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

// A file in testdata holds scripts, each under a line "== name". Each starts on
// a store with a=10, b=20, m=30 and z=40, and runs once with those in one shard
// and once with a shard for each. A step is
//
//	actor command argument... -> result[; actor result]...
//
// where the result is "waits" if the call has not returned once everything has
// come to rest, and the later ones are of earlier calls that return now. Actors
// t1, t2... are transactions and s1, s2... snapshots, begun by their first step;
// w1, w2... are watchers; and any other name makes calls on the store.
func TestScripts(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, script := range strings.Split(string(text), "\n== ")[1:] {
			name, steps, _ := strings.Cut(script, "\n")
			for shards, spaces := range map[int]int{1: 0, 4: 5 << 10} {
				t.Run(fmt.Sprintf("%s/shards=%d", strings.TrimSpace(name), shards), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) { newStage(t, shards, spaces).play(t, steps) })
				})
			}
		}
	}
}

type stage struct {
	*store
	spaces int
	actors map[string]*actor
}

type actor struct {
	*stage
	name    string
	ctx     context.Context
	cancel  context.CancelFunc
	tx      *kv.Tx
	reader  kv.Reader
	watcher *kv.Watcher
	pending chan string // the result of the call in progress, or nil
}

func newStage(t *testing.T, shards, spaces int) *stage {
	s := &stage{open(t, kv.Options{ShardSize: 4 << 10}), spaces, make(map[string]*actor)}
	require.NoError(t, s.load(t.Context(), "a=10", "b=20", "m=30", "z=40"))
	require.Len(t, s.Stats().Shards, shards)
	return s
}

func (s *stage) load(ctx context.Context, records ...string) error {
	return s.Load(ctx, func(yield func(kv.Record, error) bool) {
		for _, r := range records {
			if k, v, _ := strings.Cut(r, "="); !yield(kv.Record{Key: []byte(k), Value: pad(v, s.spaces)}, nil) {
				return
			}
		}
	})
}

func (s *stage) play(t *testing.T, steps string) {
	for line := range strings.Lines(steps) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		call, want, _ := strings.Cut(line, "->")
		words := strings.Fields(call)
		a := s.actor(t, words[0])
		require.Nil(t, a.pending, "%s: the actor is still waiting", line)
		done := make(chan string, 1)
		a.pending = done
		go func() { done <- describe(a.do(words[1], words[2:])) }()
		if words[1] == "sleep" {
			done <- <-done
		}
		synctest.Wait()
		results := []string{cmp.Or(a.result(), "waits")}
		for _, name := range slices.Sorted(maps.Keys(s.actors)) {
			if result := s.actors[name].result(); result != "" {
				results = append(results, name+" "+result)
			}
		}
		require.Equal(t, strings.TrimSpace(want), strings.Join(results, "; "), line)
	}
	for _, a := range s.actors {
		require.Nil(t, a.pending, "%s is left waiting", a.name)
	}
}

func (s *stage) actor(t *testing.T, name string) *actor {
	if s.actors[name] == nil {
		ctx, cancel := context.WithCancel(t.Context())
		s.actors[name] = &actor{stage: s, name: name, ctx: ctx, cancel: cancel}
	}
	return s.actors[name]
}

func (a *actor) result() (result string) {
	select {
	case result = <-a.pending:
		a.pending = nil
	default:
	}
	return result
}

var errorNames = []struct {
	error
	name string
}{
	{kv.ErrCommitUnknown, "unknown"}, {kv.ErrStopped, "stopped"}, {kv.ErrNotFound, "none"}, {kv.ErrExists, "exists"},
	{kv.ErrDeadlock, "deadlock"}, {kv.ErrLockTimeout, "timeout"}, {kv.ErrWouldBlock, "would block"},
	{kv.ErrClosed, "closed"}, {kv.ErrUndeclared, "undeclared"}, {kv.ErrWatchLost, "lost"}, {context.Canceled, "canceled"},
}

func describe(result string, err error) string {
	if err == nil {
		return cmp.Or(result, "ok")
	}
	for _, e := range errorNames {
		if errors.Is(err, e.error) {
			return e.name
		}
	}
	return err.Error()
}

// rangeOf reads "a..c", "a..", ".." or one key.
func rangeOf(word string) kv.Range {
	start, end, isRange := strings.Cut(word, "..")
	switch {
	case !isRange:
		return kv.Key([]byte(word))
	case end == "":
		return kv.Range{Start: []byte(start)}
	}
	return kv.Between([]byte(start), []byte(end))
}

var modes = map[string]kv.Mode{"SH": kv.Shared, "EX": kv.Exclusive}

func (a *actor) do(command string, args []string) (string, error) {
	switch a.name[0] {
	case 'w':
		return a.onWatcher(command, args)
	case 's', 't':
		if a.reader == nil {
			if err := a.begin(command, args); err != nil || command == "begin" {
				return "", err
			}
		}
		return a.onReader(command, args)
	}
	return a.onStore(command, args)
}

// begin takes "nowait", and locks to declare such as "EX:a..c".
func (a *actor) begin(command string, args []string) (err error) {
	if a.name[0] == 's' {
		a.reader, err = a.Snapshot()
		return err
	}
	opts := []kv.TxOption{kv.Label(a.name)}
	for i := 0; command == "begin" && i < len(args); i++ {
		if mode, r, declared := strings.Cut(args[i], ":"); declared {
			opts = append(opts, kv.Declare(modes[mode], rangeOf(r)))
		} else {
			opts = append(opts, kv.NoWait)
		}
	}
	a.tx, err = a.Begin(a.ctx, opts...)
	a.reader = a.tx
	return err
}

func (a *actor) onReader(command string, args []string) (string, error) {
	switch command {
	case "get":
		return shown(a.reader.Get([]byte(args[0])))
	case "scan":
		return a.scan(rangeOf(args[0]), args[1:])
	case "getforupdate":
		return shown(a.tx.GetForUpdate([]byte(args[0])))
	case "getshared":
		return shown(a.tx.GetShared([]byte(args[0])))
	case "put":
		return "", a.tx.Put([]byte(args[0]), pad(args[1], a.spaces), ttlOf(args[2:])...)
	case "insert":
		return "", a.tx.Insert([]byte(args[0]), pad(args[1], a.spaces))
	case "delete":
		return "", a.tx.Delete([]byte(args[0]))
	case "deleterange":
		return "", a.tx.DeleteRange(rangeOf(args[0]))
	case "lock":
		return "", a.tx.Lock(rangeOf(args[1]), modes[args[0]])
	case "commit":
		return "", a.tx.Commit()
	case "rollback":
		return "", a.tx.Rollback()
	}
	return "", errors.ErrUnsupported
}

func shown(value []byte, err error) (string, error) { return unpad(value), err }

func seconds(word string) time.Duration {
	n, _ := strconv.Atoi(word)
	return time.Duration(n) * time.Second
}

func ttlOf(args []string) (opts []kv.PutOption) {
	for _, arg := range args {
		opts = append(opts, kv.TTL(seconds(arg)))
	}
	return opts
}

var scanOptions = map[string]kv.ScanOption{
	"reverse": kv.Reverse, "forupdate": kv.ForUpdate, "skiplocked": kv.SkipLocked, "first": kv.Limit(1),
}

func (a *actor) scan(r kv.Range, args []string) (string, error) {
	var opts []kv.ScanOption
	for _, arg := range args {
		opts = append(opts, scanOptions[arg])
	}
	var found []string
	for k, v := range a.reader.Scan(r, opts...) {
		found = append(found, string(k)+"="+unpad(v))
	}
	return cmp.Or(strings.Join(found, " "), "none"), a.reader.Err()
}

func (a *actor) onWatcher(command string, args []string) (_ string, err error) {
	if command == "watch" {
		a.watcher, err = a.Watch(a.ctx, rangeOf(args[0]))
		return "", err
	}
	commit, err := a.watcher.Next()
	var changes []string
	for _, c := range commit.Changes {
		changes = append(changes, map[kv.ChangeKind]string{
			kv.KeyPut:       string(c.Key) + "=" + unpad(c.Value),
			kv.KeyDeleted:   "-" + string(c.Key),
			kv.RangeDeleted: "-" + string(c.Range.Start) + ".." + string(c.Range.End),
		}[c.Kind])
	}
	return strings.Join(changes, " "), err
}

func (a *actor) onStore(command string, args []string) (string, error) {
	switch command {
	case "get":
		return shown(a.Get(a.ctx, []byte(args[0])))
	case "put":
		return "", a.Put(a.ctx, []byte(args[0]), pad(args[1], a.spaces), ttlOf(args[2:])...)
	case "load":
		return "", a.load(a.ctx, args...)
	case "nextid":
		id, err := a.NextID(a.ctx, args[0])
		return fmt.Sprint(id), err
	case "compact":
		return "", a.Compact(a.ctx)
	case "close":
		return "", a.Close()
	case "cancel":
		a.actors[args[0]].cancel()
	case "sleep":
		time.Sleep(seconds(args[0]))
	case "holdsync":
		a.disk.hold()
	case "finishsync":
		a.disk.release(nil)
	case "failsync":
		a.disk.release(errDisk)
	default:
		return "", errors.ErrUnsupported
	}
	return "", nil
}
