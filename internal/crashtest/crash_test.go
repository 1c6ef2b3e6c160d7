package crashtest

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/internal/fault"
	"github.com/boltwork/boltwork/internal/vfs"
)

var (
	kills      = []fault.Crash{fault.Kill}
	allCrashes = slices.Concat(kills, fault.PowerCuts)
)

// life is long enough to reach a Load, a Compact and a recycled segment.
func life(noSync bool) session { return session{Commits: 36, Clients: 2, NoSync: noSync} }

func bothModes(t *testing.T, test func(t *testing.T, noSync bool)) {
	t.Run("durable", func(t *testing.T) { test(t, false) })
	t.Run("NoSync", func(t *testing.T) { test(t, true) })
}

// sites has m count its calls by their place in the code.
func (m *machine) sites(callers int) map[string]int {
	counts := make(map[string]int)
	m.SetHook(func(c fault.Call) error {
		counts[c.Site(callers)]++
		if c.Op == fault.Rename && strings.HasSuffix(c.Name, ".log") {
			counts["recycle"]++
		}
		return nil
	})
	return counts
}

func TestCrashAtEveryStep(t *testing.T) {
	bothModes(t, func(t *testing.T, noSync bool) {
		m := newMachine(t, newRandom(t))
		sites := m.sites(3)
		require.NoError(t, m.run(life(noSync)))
		for i := 0; i < 5 && (sites["recycle"] == 0 || !reached(sites, string(fault.BoltSyncMeta))); i++ {
			require.NoError(t, m.run(life(noSync))) // both depend on when checkpoints happen to run
		}
		require.NoError(t, m.Audit())
		for _, want := range []string{"recycle", "rotate", "trim", "newBuilder", string(fault.BoltSyncMeta)} {
			require.True(t, reached(sites, want), "the workload never got to %q", want)
		}

		n := 0
		tried, err := m.eachCrash(allCrashes, thin(len(allCrashes)), func(m *machine) error {
			if err := m.intact(); err != nil {
				return err
			}
			if n++; n%thin(7) != 0 {
				return nil
			}
			return m.recovers()
		})
		require.NoError(t, err)
		t.Logf("%d crashes over %d steps", tried, m.Steps())
	})
}

func reached(sites map[string]int, part string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(sites)), func(site string) bool { return strings.Contains(site, part) })
}

// crashRecoveries crashes m, and then cuts the power during and after recovery.
func (m *machine) crashRecoveries(kinds []fault.Crash, every, innerEvery int) (tried int, err error) {
	_, err = m.eachCrash(kinds, every, func(m *machine) error {
		if err := m.run(session{Commits: 1, Clients: 1}); err != nil {
			return err
		}
		n, err := m.eachCrash(fault.PowerCuts, innerEvery, (*machine).intact)
		tried += n
		return err
	})
	return tried, err
}

func TestPowerCutDuringRecovery(t *testing.T) {
	bothModes(t, func(t *testing.T, noSync bool) {
		m := newMachine(t, newRandom(t))
		require.NoError(t, m.run(life(noSync)))
		// A kill leaves unsynced changes in the page cache, for recovery to believe.
		tried, err := m.crashRecoveries([]fault.Crash{fault.Kill, fault.Tear}, 2*thin(25), 7+thin(12))
		require.NoError(t, err)
		t.Logf("%d power cuts", tried)
	})
}

// killBeforeSync kills m where a new manifest, or a shard's new meta page, is only
// in the page cache. It then cuts the power at each early step of recovery, which
// is when acting on that would do harm.
func (m *machine) killBeforeSync() error {
	moments := make(map[fault.Op][]int)
	var last fault.Call
	m.SetHook(func(c fault.Call) error {
		switched := c.Op == fault.SyncDir && last.Op == fault.Rename && strings.Contains(c.Site(5), "Apply")
		if last = c; switched || c.Op == fault.BoltSyncMeta {
			moments[c.Op] = append(moments[c.Op], c.Step)
		}
		if m.hook == nil {
			return nil
		}
		return m.hook(c)
	})
	for range 6 {
		if len(moments) < 2 {
			require.NoError(m.t, m.run(life(false)))
		}
	}
	require.Len(m.t, moments, 2)
	for _, steps := range moments {
		for _, step := range steps[:min(len(steps), 2)] {
			next := m.crash(step, fault.Kill)
			err := next.run(session{})
			if next.end = min(next.start+24, next.Steps()); err == nil {
				_, err = next.eachCrash([]fault.Crash{fault.KeepNewest, fault.KeepNames}, 1, (*machine).intact)
			}
			if next.discard(); err != nil {
				return err
			}
		}
	}
	return nil
}

func TestRecoveryDistrustsThePageCache(t *testing.T) {
	require.NoError(t, newMachine(t, newRandom(t)).killBeforeSync())
}

// killCreation kills Open at each step of creating a store, so many times over.
// It then cuts the power under the store that is made at last.
func (m *machine) killCreation(times int) error {
	if err := m.run(session{}); err != nil {
		return err
	}
	if times == 0 {
		next := m.crash(m.Steps(), fault.LoseAll)
		defer next.discard()
		return next.intact()
	}
	last := m.start + 12 // by when there is a manifest
	if *full {
		last = m.start + 32
	}
	for steps := m.start + 1; steps <= min(last, m.Steps()); steps++ {
		next := m.crash(steps, fault.Kill)
		err := next.killCreation(times - 1)
		if next.discard(); err != nil {
			return err
		}
	}
	return nil
}

func TestKillsDuringCreationThenPowerCut(t *testing.T) {
	times := 2
	if testing.Short() {
		times = 1
	}
	require.NoError(t, newMachine(t, newRandom(t)).killCreation(times))
}

// adoptDirectory makes a store in a directory that its user has not synced.
func (m *machine) adoptDirectory() error {
	require.NoError(m.t, vfs.MkdirAll(m.Disk, filepath.Dir(m.dir)))
	require.NoError(m.t, errors.Join(m.Mkdir(m.dir), m.Mkdir(filepath.Join(m.dir, "lost+found"))))
	return m.killCreation(0)
}

func TestDirectoryThatNobodySynced(t *testing.T) {
	require.NoError(t, newMachine(t, newRandom(t)).adoptDirectory())
}

// wander crashes a store again and again, most often while it is recovering.
func (m *machine) wander(crashes int) error {
	for range crashes {
		if err := m.run(session{Commits: uint64(m.random.IntN(12)), Clients: 2, NoSync: m.random.IntN(3) == 0}); err != nil {
			return err
		}
		steps, kind := m.Steps()-m.start, fault.Kill
		if m.random.IntN(2) == 0 {
			steps = min(steps, 24)
		}
		if m.random.IntN(2) == 0 {
			kind = fault.PowerCuts[m.random.IntN(len(fault.PowerCuts))]
		}
		next := m.crash(m.start+m.random.IntN(steps+1), kind)
		m.discard()
		m = next
	}
	defer m.discard()
	return m.recovers()
}

func TestCrashAfterCrash(t *testing.T) {
	random := newRandom(t)
	for range max(40/thin(20), 1) {
		require.NoError(t, newMachine(t, random).wander(30))
	}
}
