package crashtest

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/internal/fault"
	"github.com/boltwork/boltwork/kv"
)

// without returns a hook that drops the syncs at the sites that match.
func without(callers int, match func(site string) bool) fault.Hook {
	return func(c fault.Call) error {
		if !c.Op.IsSync() {
			return nil
		}
		if site, _, _ := strings.Cut(c.Site(callers), " < crashtest."); match(site) {
			return fault.ErrPretend
		}
		return nil
	}
}

func cutLife(noSync bool) func(*machine) error {
	return func(m *machine) error {
		require.NoError(m.t, m.run(life(noSync)))
		_, err := m.eachCrash(fault.PowerCuts, 2, (*machine).intact)
		return err
	}
}

// hunt returns the first broken promise that crashes find on disks with this hook.
func hunt(t *testing.T, hook fault.Hook) error {
	random := newRandom(t)
	for _, try := range []func(*machine) error{
		(*machine).adoptDirectory,
		(*machine).killBeforeSync,
		func(m *machine) error { return m.killCreation(1) },
		cutLife(false),
		cutLife(true),
		func(m *machine) error { return cutRefusedRestore(t, m, 1) },
	} {
		m := newMachine(t, random)
		m.setHook(hook)
		err := try(m)
		if m.discard(); err != nil {
			return err
		}
	}
	return nil
}

// The simulation is worth something only if it misses a sync that is left out.
func TestMissingSyncIsNoticed(t *testing.T) {
	for _, part := range []string{
		"sync < wal.(*segment).sync",
		"sync < vfs.Publish",
		"sync < vfs.SyncFile",
		"sync directory < vfs.Publish",
		"sync directory < vfs.MkdirAll",
	} {
		hook := without(1, func(site string) bool { return strings.HasPrefix(site, part) })
		assert.Error(t, hunt(t, hook), "without %s", part)
	}
}

// TestEachSync prints what goes wrong without each sync in turn. A sync in shared
// code counts once for each way of reaching it, and may be spare in some of them.
func TestEachSync(t *testing.T) {
	if !*full {
		t.Skip("it takes minutes: use -full")
	}
	const callers = 4
	syncs := make(map[string]bool)
	census := without(callers, func(site string) bool {
		syncs[site] = true
		return false
	})
	m := newMachine(t, newRandom(t))
	m.setHook(census)
	stream, _ := backup(t)
	require.Error(t, kv.Restore(background, m.dir, bytes.NewReader(stream[:len(stream)-1])))
	require.NoError(t, errors.Join(m.killBeforeSync(), m.run(life(true))))
	require.NoError(t, hunt(t, nil), "with every sync in place")

	for _, site := range slices.Sorted(maps.Keys(syncs)) {
		t.Run(site, func(t *testing.T) {
			t.Logf("without %s: %v", site, hunt(t, without(callers, func(s string) bool { return s == site })))
		})
	}
}
