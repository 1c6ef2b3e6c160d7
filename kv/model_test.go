package kv_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/boltwork/boltwork/internal/vfs"
	"github.com/boltwork/boltwork/kv"
)

// TestModel drives a store and a sorted map with the same calls, under a clock
// that moves only when the test says so. -rapid.checks and -rapid.seed vary it.
func TestModel(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		require.NoError(t, seed.Value.Set("1"))
	}
	t.Logf("seed %s", flag.Lookup("rapid.seed").Value)
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			m := newMachine(t, root)
			defer m.stop()
			t.Repeat(rapid.StateMachineActions(m))
			m.verify(t)
		})
	})
}

// unsynced is a file system that skips syncs, which no step here depends on.
type unsynced struct{ vfs.OS }

type unsyncedFile struct{ vfs.File }

func (unsynced) SyncDir(string) error { return nil }
func (unsyncedFile) Sync() error      { return nil }
func (u unsynced) Open(path string, flag int) (vfs.File, error) {
	f, err := u.OS.Open(path, flag)
	return unsyncedFile{f}, err
}

type modelValue struct {
	value   string
	expires time.Time
}

// A model is what a store should hold.
type model map[string]modelValue

func (m model) get(key []byte, now time.Time) (modelValue, bool) {
	v, ok := m[string(key)]
	return v, ok && (v.expires.IsZero() || v.expires.After(now))
}

func (m model) keys(r kv.Range, now time.Time) (out []string) {
	for k := range m {
		if _, ok := m.get([]byte(k), now); ok && r.Contains([]byte(k)) {
			out = append(out, k)
		}
	}
	slices.Sort(out)
	return out
}

// reader is what transactions and snapshots both offer.
type reader interface {
	kv.Reader
	Record([]byte) (kv.Record, error)
	Cursor(kv.Range, ...kv.ScanOption) *kv.Cursor
}

type heldSnapshot struct {
	*kv.Snapshot
	want model
	now  time.Time
}

type machine struct {
	root, dir string
	undo      func()
	opts      kv.Options
	db        *kv.DB
	want      model
	snapshots []heldSnapshot
	lastID    uint64
	values    int

	// mirror is kept up by a watch alone.
	watcher *kv.Watcher
	mirror  model
	watched uint64
}

func newMachine(t *rapid.T, root string) *machine {
	m := &machine{root: root, want: model{}}
	m.moveTo(t, m.newDir(t))
	m.open(t)
	return m
}

func (m *machine) newDir(t *rapid.T) string {
	dir, err := os.MkdirTemp(m.root, "")
	require.NoError(t, err)
	return dir
}

func (m *machine) moveTo(t *rapid.T, dir string) {
	if m.undo != nil {
		m.undo()
		require.NoError(t, os.RemoveAll(m.dir))
	}
	m.dir, m.undo = dir, vfs.Substitute(dir, unsynced{})
}

func (m *machine) open(t *rapid.T) {
	m.opts = kv.Options{
		MemoryBudget: rapid.SampledFrom([]int64{4 << 10, 64 << 10, 16 << 20}).Draw(t, "budget"),
		ShardSize:    rapid.SampledFrom([]int64{2 << 10, 32 << 10, 1 << 20}).Draw(t, "shard size"),
		NoSync:       rapid.Bool().Draw(t, "no sync"),
	}
	var err error
	m.db, err = kv.Open(m.dir, &m.opts)
	require.NoError(t, err)
	m.watch(t)
}

func (m *machine) watch(t *rapid.T) {
	s, w, err := m.db.SnapshotAndWatch(context.Background(), kv.All())
	require.NoError(t, err)
	defer s.Close()
	m.watcher, m.mirror, m.watched = w, model{}, s.Seq()
	for r := range s.Records(kv.All()) {
		m.mirror[string(r.Key)] = modelValue{string(r.Value), r.Expires}
	}
}

func (m *machine) close(t *rapid.T) {
	require.NoError(t, m.db.Close())
	for _, s := range m.snapshots {
		_, err := s.Get(nil)
		require.ErrorIs(t, err, kv.ErrClosed)
	}
	m.snapshots = nil
}

func (m *machine) stop() {
	_ = m.db.Close()
	m.undo()
	_ = os.RemoveAll(m.dir)
}

var (
	longPrefix = strings.Repeat("p", 40)
	anyKey     = rapid.OneOf(
		rapid.SliceOfN(rapid.SampledFrom([]byte{0, 'a', 0xff}), 0, 3),
		rapid.Custom(func(t *rapid.T) []byte {
			return numbered(anyPrefix.Draw(t, "prefix"), rapid.IntRange(0, 400).Draw(t, "n"))
		}),
	)
	anyPrefix = rapid.SampledFrom([]string{"k", "k", longPrefix})
	anyRange  = rapid.Custom(func(t *rapid.T) kv.Range {
		a, b := append([]byte{}, anyKey.Draw(t, "a")...), append([]byte{}, anyKey.Draw(t, "b")...)
		if bytes.Compare(a, b) > 0 {
			a, b = b, a
		}
		return rapid.SampledFrom([]kv.Range{kv.Between(a, b), kv.Between(a, b), kv.Prefix(a), kv.Key(a), {Start: a}, {End: b}, kv.All()}).Draw(t, "range")
	})
	anySize = rapid.SampledFrom([]int{0, 8, 8, 8, 100, 100, 2000, 40 << 10, 70 << 10})
	anyTTL  = rapid.SampledFrom([]time.Duration{0, 0, 0, time.Second, time.Minute})
)

func (m *machine) value(size int, ttl time.Duration) modelValue {
	m.values++
	v := modelValue{value: strings.Repeat(fmt.Sprintf("%07d.", m.values), size/8)}
	if ttl != 0 {
		v.expires = time.Now().Add(ttl)
	}
	return v
}

// run returns consecutive keys.
func run(t *rapid.T) (keys [][]byte) {
	prefix, from := anyPrefix.Draw(t, "prefix"), rapid.IntRange(0, 400).Draw(t, "from")
	for i := range rapid.SampledFrom([]int{3, 20, 60, 300}).Draw(t, "count") {
		keys = append(keys, numbered(prefix, from+i))
	}
	return keys
}

func (m *machine) put(t *rapid.T, tx *kv.Tx, want model, key []byte, v modelValue) {
	require.NoError(t, tx.Put(key, []byte(v.value), kv.ExpiresAt(v.expires)))
	want[string(key)] = v
}

// write makes one kind of write, and returns whether it logged anything.
func (m *machine) write(t *rapid.T, tx *kv.Tx, want model) bool {
	switch rapid.IntRange(0, 6).Draw(t, "write") {
	case 0, 1:
		m.put(t, tx, want, anyKey.Draw(t, "key"), m.value(anySize.Draw(t, "size"), anyTTL.Draw(t, "ttl")))
	case 2:
		size, ttl := min(anySize.Draw(t, "size"), 100), anyTTL.Draw(t, "ttl")
		for _, key := range run(t) {
			m.put(t, tx, want, key, m.value(size, ttl))
		}
	case 3:
		for _, key := range append(run(t), anyKey.Draw(t, "key")) {
			require.NoError(t, tx.Delete(key))
			delete(want, string(key))
		}
	case 4:
		r := anyRange.Draw(t, "range")
		require.NoError(t, tx.DeleteRange(r))
		maps.DeleteFunc(want, func(k string, _ modelValue) bool { return r.Contains([]byte(k)) })
		return !r.Empty()
	case 5:
		key, v := anyKey.Draw(t, "key"), m.value(8, 0)
		if _, ok := want.get(key, time.Now()); ok {
			require.ErrorIs(t, tx.Insert(key, []byte(v.value)), kv.ErrExists)
			return false
		}
		require.NoError(t, tx.Insert(key, []byte(v.value)))
		want[string(key)] = v
	case 6: // writes inside a loop are not seen by it
		r := anyRange.Draw(t, "range")
		before, seen := want.keys(r, time.Now()), []string(nil)
		for key := range tx.Scan(r, kv.KeysOnly) {
			seen = append(seen, string(key))
			require.NoError(t, tx.Delete(key))
			delete(want, string(key))
			if len(seen)%32 == 0 {
				m.put(t, tx, want, append(key, 0), m.value(8, 0))
			}
		}
		require.Equal(t, before, seen)
		return len(seen) > 0
	}
	return true
}

func checkRead(t *rapid.T, r reader, want model, now time.Time, extra ...kv.ScanOption) {
	switch rapid.IntRange(0, 3).Draw(t, "read") {
	case 0:
		key := anyKey.Draw(t, "key")
		got, err := r.Record(key)
		if v, ok := want.get(key, now); ok {
			require.NoError(t, err)
			require.NotNil(t, got.Value)
			require.Equal(t, v.value, string(got.Value))
			require.True(t, v.expires.Equal(got.Expires))
		} else {
			require.ErrorIs(t, err, kv.ErrNotFound)
		}
	case 1:
		checkCursor(t, r, want, now)
	default:
		rng := anyRange.Draw(t, "range")
		for range 2 { // the second can use what the first has learned
			checkScan(t, r, rng, want, now, extra)
		}
	}
	require.NoError(t, r.Err())
}

func checkScan(t *rapid.T, r reader, rng kv.Range, want model, now time.Time, opts []kv.ScanOption) {
	keys, keysOnly := want.keys(rng, now), rapid.Bool().Draw(t, "keys only")
	if rapid.Bool().Draw(t, "reverse") {
		opts = append(opts, kv.Reverse)
		slices.Reverse(keys)
	}
	if rapid.Bool().Draw(t, "limited") {
		n := rapid.IntRange(0, 40).Draw(t, "limit")
		opts, keys = append(opts, kv.Limit(n)), keys[:min(n, len(keys))]
	}
	if rapid.Bool().Draw(t, "no copy") {
		opts = append(opts, kv.NoCopy)
	}
	if keysOnly {
		opts = append(opts, kv.KeysOnly)
	}
	var got []string
	for k, v := range r.Scan(rng, opts...) {
		got = append(got, string(k))
		if k == nil || (v == nil) != keysOnly || !keysOnly && string(v) != want[string(k)].value {
			t.Fatalf("key %q has the value %.40q, want %.40q", k, v, want[string(k)].value)
		}
		clear(k) // they are the caller's
		clear(v)
	}
	require.True(t, slices.Equal(keys, got), "got %q, want %q", got, keys)
}

func checkCursor(t *rapid.T, r reader, want model, now time.Time) {
	rng := anyRange.Draw(t, "range")
	keys, c := want.keys(rng, now), r.Cursor(rng)
	key, _ := c.First()
	at := 0
	for _, move := range rapid.SliceOfN(rapid.IntRange(0, 6), 0, 30).Draw(t, "moves") {
		if at >= 0 && at < len(keys) {
			require.NotNil(t, key)
			require.Equal(t, keys[at], string(key))
		} else {
			require.Nil(t, key)
		}
		switch move {
		case 0:
			key, _ = c.Last()
			at = len(keys) - 1
		case 1:
			to := anyKey.Draw(t, "key")
			key, _ = c.Seek(to)
			at, _ = slices.BinarySearch(keys, string(to))
		case 2, 3:
			key, _ = c.Prev()
			at = max(at-1, -1)
		default:
			key, _ = c.Next()
			at = min(at+1, len(keys))
		}
	}
}

var errChangedMind = errors.New("changed my mind")

func (m *machine) Transact(t *rapid.T) {
	want, wrote := maps.Clone(m.want), false
	var opts []kv.TxOption
	if rapid.IntRange(0, 4).Draw(t, "declare") == 4 {
		opts = append(opts, kv.Declare(kv.Exclusive, kv.All()))
	}
	rollback := rapid.IntRange(0, 5).Draw(t, "rollback") == 5
	err := m.db.Update(context.Background(), func(tx *kv.Tx) error {
		for range rapid.IntRange(1, 6).Draw(t, "steps") {
			if rapid.Bool().Draw(t, "reads") {
				checkRead(t, tx, want, time.Now(), rapid.SampledFrom([]kv.ScanOption{{}, kv.ForUpdate, kv.SkipLocked}).Draw(t, "locking"))
			} else if m.write(t, tx, want) {
				wrote = true
			}
		}
		if rollback {
			return errChangedMind
		}
		return nil
	}, opts...)
	if rollback {
		require.ErrorIs(t, err, errChangedMind)
		return
	}
	require.NoError(t, err)
	if m.want = want; wrote {
		m.follow(t)
	}
}

// Transact is what the rest depends on, so it is drawn three times as often.
func (m *machine) TransactAgain(t *rapid.T)    { m.Transact(t) }
func (m *machine) TransactOnceMore(t *rapid.T) { m.Transact(t) }

func (m *machine) follow(t *rapid.T) {
	commit, err := m.watcher.Next()
	require.NoError(t, err)
	require.Greater(t, commit.Seq, m.watched)
	m.watched = commit.Seq
	for _, c := range commit.Changes {
		switch c.Kind {
		case kv.KeyPut:
			m.mirror[string(c.Key)] = modelValue{string(c.Value), c.Expires}
		case kv.KeyDeleted:
			delete(m.mirror, string(c.Key))
		case kv.RangeDeleted:
			maps.DeleteFunc(m.mirror, func(k string, _ modelValue) bool { return c.Range.Contains([]byte(k)) })
		}
	}
}

// OneKey leaves a value in the key's sublock, for later steps to make stale.
func (m *machine) OneKey(t *rapid.T) {
	ctx, key := context.Background(), anyKey.Draw(t, "key")
	want, found := m.want.get(key, time.Now())
	check := func(got []byte, err error) {
		require.Equal(t, found, err == nil, "%v", err)
		require.True(t, !found || want.value == string(got))
	}
	check(m.db.Get(ctx, key))
	appended, err := m.db.AppendValue(ctx, append(make([]byte, 0, 16), "kept"...), key)
	require.Equal(t, "kept", string(appended[:4]))
	require.True(t, found || len(appended) == 4)
	check(appended[4:], err)
	require.NoError(t, m.db.Update(ctx, func(tx *kv.Tx) error {
		check(tx.Get(key))
		return nil
	}))
	switch rapid.IntRange(0, 2).Draw(t, "then") {
	case 1:
		v := m.value(8, time.Second)
		require.NoError(t, m.db.Put(ctx, key, []byte(v.value), kv.TTL(time.Second)))
		m.want[string(key)] = v
		m.follow(t)
	case 2:
		require.NoError(t, m.db.Delete(ctx, key))
		delete(m.want, string(key))
		m.follow(t)
	}
}

func (m *machine) Load(t *rapid.T) {
	keys := append(rapid.SliceOfN(anyKey, 0, 8).Draw(t, "keys"), run(t)...)
	fail, ttl, want := rapid.IntRange(0, 3).Draw(t, "fail") == 3, anyTTL.Draw(t, "ttl"), maps.Clone(m.want)
	err := m.db.Load(context.Background(), func(yield func(kv.Record, error) bool) {
		for _, key := range keys {
			v := m.value(40, ttl)
			want[string(key)] = v
			yield(kv.Record{Key: key, Value: []byte(v.value), Expires: v.expires}, nil)
		}
		if fail {
			yield(kv.Record{}, errChangedMind)
		}
	})
	if fail {
		require.ErrorIs(t, err, errChangedMind)
		return
	}
	require.NoError(t, err)
	m.want = want
	_, err = m.watcher.Next()
	require.ErrorIs(t, err, kv.ErrWatchLost)
	m.watch(t)
}

func (m *machine) Snapshots(t *rapid.T) {
	if len(m.snapshots) == 3 {
		require.NoError(t, m.snapshots[0].Close())
		m.snapshots = m.snapshots[1:]
	}
	s, err := m.db.Snapshot()
	require.NoError(t, err)
	m.snapshots = append(m.snapshots, heldSnapshot{s, maps.Clone(m.want), time.Now()})
	for _, s := range m.snapshots {
		checkRead(t, s, s.want, s.now)
	}
}

func (m *machine) NextID(t *rapid.T) {
	id, err := m.db.NextID(context.Background(), "\xff")
	require.NoError(t, err)
	require.Greater(t, id, m.lastID)
	m.lastID = id
}

// Upkeep lets time pass, in which the store checkpoints and values expire.
func (m *machine) Upkeep(t *rapid.T) {
	switch rapid.IntRange(0, 3).Draw(t, "upkeep") {
	case 0:
		require.NoError(t, m.db.Compact(context.Background()))
	case 1:
		require.NoError(t, m.db.Check(context.Background()))
	default:
		time.Sleep(rapid.SampledFrom([]time.Duration{time.Second, 3 * time.Second, time.Minute}).Draw(t, "sleep"))
	}
}

func (m *machine) Reopen(t *rapid.T) {
	m.verify(t)
	switch rapid.IntRange(0, 4).Draw(t, "how") {
	case 0, 1: // from the files as a killed process would leave them
		synctest.Wait()
		dir := m.newDir(t)
		require.NoError(t, os.CopyFS(dir, os.DirFS(m.dir)))
		m.close(t)
		m.moveTo(t, dir)
	case 2:
		var backup bytes.Buffer
		require.NoError(t, m.db.Backup(context.Background(), &backup))
		m.close(t)
		m.moveTo(t, m.newDir(t))
		require.NoError(t, kv.Restore(context.Background(), m.dir, &backup))
	default:
		m.close(t)
	}
	m.open(t)
}

func (m *machine) Check(*rapid.T) {}

// verify compares all of the store, the held snapshots and the mirror.
func (m *machine) verify(t *rapid.T) {
	s, err := m.db.Snapshot()
	require.NoError(t, err)
	defer s.Close()
	for _, s := range append(m.snapshots, heldSnapshot{s, m.want, time.Now()}, heldSnapshot{s, m.mirror, time.Now()}) {
		var got []string
		for r := range s.Records(kv.All(), kv.NoCopy) {
			got = append(got, string(r.Key))
			if want := s.want[string(r.Key)]; want.value != string(r.Value) || !want.expires.Equal(r.Expires) {
				t.Fatalf("key %q has %.40q until %v, want %.40q until %v", r.Key, r.Value, r.Expires, want.value, want.expires)
			}
		}
		require.NoError(t, s.Err())
		require.Equal(t, s.want.keys(kv.All(), s.now), got)
	}
}
