package crashtest

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/boltwork/boltwork/internal/fault"
	"github.com/boltwork/boltwork/kv"
)

// siteCallers tells apart, say, the manifest's sync in a checkpoint and in Close.
const siteCallers = 6

// A failure is a disk that goes wrong at one call.
type failure struct {
	only    string // count only the calls at this site, if it is set
	skip    int    // let so many pass
	cause   syscall.Errno
	lasting bool     // every later call fails too, but for removals
	before  progress // what the store held beforehand

	site string // where it struck
	op   fault.Op
}

func (f *failure) String() string {
	return fmt.Sprintf("%v (lasting: %v) at %s", f.cause, f.lasting, f.site)
}

func (f *failure) hook(c fault.Call) error {
	if f.site != "" {
		if f.lasting && c.Op != fault.Remove {
			return f.cause
		}
		return nil
	}
	if f.only != "" && f.only != c.Site(siteCallers) {
		return nil
	}
	if f.skip--; f.skip >= 0 {
		return nil
	}
	f.site, f.op = c.Site(siteCallers), c.Op
	return f.cause
}

// judge returns what is wrong with the error that the store's user got.
func (f *failure) judge(err error) error {
	switch {
	case err == nil && f.op == fault.Remove: // the next Open tries again
	case err == nil:
		return errors.New("nobody was told")
	case !errors.Is(err, f.cause), errors.Is(err, kv.ErrCorrupt), errors.Is(err, errBroken):
		return fmt.Errorf("wrong error: %w", err)
	}
	return nil
}

// leaks reports goroutines, and descriptors and mappings of files under root.
// It sees the last two only where there is a /proc.
func leaks(root string) error {
	held, _ := os.ReadFile("/proc/self/maps")
	lines := strings.Split(string(held), "\n")
	descriptors, _ := filepath.Glob("/proc/self/fd/*")
	for _, fd := range descriptors {
		target, _ := os.Readlink(fd)
		lines = append(lines, "descriptor of "+target)
	}
	if i := slices.IndexFunc(lines, func(l string) bool { return strings.Contains(l, root+"/") }); i >= 0 {
		return fmt.Errorf("leaked %s", lines[i])
	}
	return goleak.Find()
}

// suffer runs a session on a disk that fails, and checks the store before it is
// closed. It returns the errors that the session got.
func (m *machine) suffer(s session) (got, wrong error) {
	// Upkeep that nobody has asked for has only the logger to tell.
	var logged error
	opts := s.options()
	opts.Logger = slog.New(slog.NewTextHandler(io.Discard, &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if err, ok := a.Value.Any().(error); ok && !errors.Is(err, kv.ErrStopped) {
				logged = err
			}
			return a
		},
	}))
	db, err := kv.Open(m.dir, opts)
	if err != nil {
		return err, nil
	}
	got = s.use(db, m.promised(), m.note)
	wrong = servesReads(db, m.promised(), m.note)
	got = errors.Join(got, db.Close())
	return errors.Join(got, logged), wrong
}

// servesReads checks a store whose disk may have failed.
func servesReads(db *kv.DB, made promises, note func(promises)) error {
	at, err := new(oracle).check(db, made.Shown)
	if err != nil {
		return fmt.Errorf("read after the failure: %w", err)
	}
	note(promises{Shown: at})
	if db.Stats().Stopped != nil {
		if err := db.Put(background, []byte("stray"), nil); !errors.Is(err, kv.ErrStopped) {
			return errors.Join(errors.New("a stopped store did not refuse a write"), err)
		}
	}
	return nil
}

// survive checks all that is promised of a failing disk.
func (m *machine) survive(s session, f *failure) error {
	m.SetHook(f.hook)
	got, wrong := m.suffer(s)
	m.SetHook(nil)
	if f.site == "" {
		return errors.Join(got, wrong) // this run took another course
	}
	m.history += fmt.Sprintf("%v: ", f)
	if err := errors.Join(wrong, f.judge(got), leaks(m.Root())); err != nil {
		return m.explain(err)
	}
	at, err := m.look()
	if err != nil {
		return err
	}
	for s, logged := range m.promised().Logged {
		if at[s] > max(logged, f.before[s]) {
			return m.explain(fmt.Errorf("commit %d of stream %d was refused, and is there", at[s], s))
		}
	}
	// Recovery must not rely on what the failure left only in the page cache.
	m.start = m.Steps()
	if err := m.run(session{Commits: 1, Clients: 1}); err != nil {
		return err
	}
	_, err = m.eachCrash(fault.PowerCuts, 11+thin(48), (*machine).intact)
	next := m.crash(m.Steps(), fault.LoseAll)
	defer next.discard()
	return errors.Join(err, next.intact())
}

// failEach fails each place in the code that a session reaches, or with -full
// each call. from returns the machine on which it is to run.
func failEach(t *testing.T, s session, every int, from func() *machine) {
	m := from()
	sites := m.sites(siteCallers)
	require.NoError(t, m.run(s))
	delete(sites, "recycle")
	struck, turn := 0, m.random.IntN(every)
	for _, site := range slices.Sorted(maps.Keys(sites)) {
		skips := m.random.Perm(sites[site])
		if !*full {
			skips = []int{skips[0] / 2} // another run may not have as many
		}
		for _, skip := range skips {
			if turn++; turn%every != 0 {
				continue
			}
			f := &failure{only: site, skip: skip, cause: syscall.EIO}
			if m.random.IntN(2) == 0 {
				f.cause, f.lasting = syscall.ENOSPC, true
			}
			next := from()
			var err error
			f.before, err = next.look()
			require.NoError(t, err)
			require.NoError(t, next.survive(s, f))
			if next.discard(); f.site != "" {
				struck++
			}
		}
	}
	t.Logf("%d failures, of calls from %d places", struck, len(sites))
	require.Positive(t, struck)
}

func TestDiskFailsAtEachCall(t *testing.T) {
	bothModes(t, func(t *testing.T, noSync bool) {
		random, every := newRandom(t), thin(1)
		if noSync {
			every = thin(4)
		}
		failEach(t, life(noSync), every, func() *machine { return newMachine(t, random) })
	})
}

func TestDiskFailsDuringRecovery(t *testing.T) {
	// It starts from a shard whose newest commit is only in the page cache.
	m := newMachine(t, newRandom(t))
	f := &failure{cause: syscall.EIO}
	m.SetHook(func(c fault.Call) error {
		if c.Op != fault.BoltSyncMeta {
			return nil
		}
		return f.hook(c)
	})
	require.ErrorIs(t, m.run(session{Commits: 1000, Clients: 2}), f.cause)
	failEach(t, session{Commits: 1, Clients: 1}, thin(1), func() *machine { return m.crash(m.Steps(), fault.Kill) })
}
