package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The test binary is also the nodes' program.
func TestMain(m *testing.M) {
	if slices.Contains(os.Args, "-node") {
		main()
		return
	}
	m.Run()
}

// A load appends "x" to new keys, each at most once, so the only right value is "x".
type load struct {
	mu    sync.Mutex
	acked []string
}

func (l *load) run(ctx context.Context, c *cluster, client int) {
	for i, target := 0, 0; ctx.Err() == nil; i++ {
		key, members := fmt.Sprintf("%d-%d", client, i), c.members()
		if _, err := members[target%len(members)].call(ctx, http.MethodPost, "/keys/"+key, "x"); err != nil {
			target++
			time.Sleep(10 * time.Millisecond)
			continue
		}
		l.mu.Lock()
		l.acked = append(l.acked, key)
		l.mu.Unlock()
	}
}

func (l *load) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.acked)
}

// awaitMore returns once enough new writes are acknowledged that a snapshot
// drops entries from the log.
func (l *load) awaitMore(ctx context.Context, t *testing.T) {
	t.Helper()
	want := l.count() + 4*trailingLogs
	require.NoError(t, retry(ctx, func() error {
		if n := l.count(); n < want {
			return fmt.Errorf("%d of %d writes are acknowledged", n, want)
		}
		return nil
	}))
}

// killLeader kills the leader's process, with no warning, and returns its id.
func killLeader(ctx context.Context, t *testing.T, c *cluster) string {
	t.Helper()
	leader, err := c.untilLeaderAccepts(ctx, "/barrier")
	require.NoError(t, err)
	require.NoError(t, leader.cmd.Process.Kill())
	c.mu.Lock()
	c.running = slices.DeleteFunc(c.running, func(m *member) bool { return m == leader })
	c.mu.Unlock()
	require.Error(t, leader.cmd.Wait())
	return leader.id
}

func get(ctx context.Context, m *member, path string) (object map[string]string, err error) {
	body, err := m.call(ctx, http.MethodGet, path, "")
	if err == nil {
		err = json.Unmarshal(body, &object)
	}
	return object, err
}

// agreed returns the keys, once every node has the same as a leader that has
// applied all that is committed.
func agreed(ctx context.Context, c *cluster) (want map[string]string, err error) {
	err = retry(ctx, func() error {
		leader, err := c.untilLeaderAccepts(ctx, "/barrier")
		if err != nil {
			return err
		}
		if want, err = get(ctx, leader, "/keys"); err != nil {
			return err
		}
		for _, m := range c.members() {
			if got, err := get(ctx, m, "/keys"); err != nil {
				return err
			} else if !maps.Equal(want, got) {
				return fmt.Errorf("the %d keys of %s differ from the %d of %s", len(got), m.id, len(want), leader.id)
			}
		}
		return nil
	})
	return want, err
}

// Every step waits for a condition and allows for any number of elections, so a
// slow machine only makes the test longer.
func TestAcknowledgedWritesOutliveKilledAndWipedLeaders(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	dir := t.TempDir()
	stderr, err := os.Create(filepath.Join(dir, "stderr"))
	require.NoError(t, err)
	c := &cluster{dir: dir, stderr: stderr}
	t.Cleanup(func() {
		stopErr := c.stop()
		require.NoError(t, stderr.Close())
		output, err := os.ReadFile(stderr.Name())
		require.NoError(t, err)
		t.Logf("the nodes wrote:\n%s", output)
		require.NoError(t, stopErr)
		require.NotContains(t, string(output), "DATA RACE")
	})
	require.NoError(t, c.form(ctx))

	var writes load
	var clients sync.WaitGroup
	loading, stopLoad := context.WithCancel(ctx)
	defer clients.Wait()
	defer stopLoad()
	for client := range 4 {
		clients.Go(func() { writes.run(loading, c, client) })
	}

	// The first leader comes back with its files, and is sent entries that it holds.
	writes.awaitMore(ctx, t)
	id := killLeader(ctx, t, c)
	writes.awaitMore(ctx, t)
	_, err = c.join(ctx, id)
	require.NoError(t, err)

	// The second comes back with nothing, when no log reaches back to the start.
	// It has forgotten its votes, so it leaves the cluster and joins as a new node.
	writes.awaitMore(ctx, t)
	id = killLeader(ctx, t, c)
	require.NoError(t, os.RemoveAll(filepath.Join(dir, id)))
	_, err = c.untilLeaderAccepts(ctx, "/remove/"+id)
	require.NoError(t, err)
	writes.awaitMore(ctx, t)
	for _, m := range c.members() {
		require.NoError(t, retry(ctx, func() error {
			_, err := m.call(ctx, http.MethodPost, "/snapshot", "")
			return err
		}))
	}
	wiped, err := c.join(ctx, id)
	require.NoError(t, err)
	writes.awaitMore(ctx, t)
	stopLoad()
	clients.Wait()

	keys, err := agreed(ctx, c)
	require.NoError(t, err)
	require.Len(t, c.members(), 3)
	for _, key := range writes.acked {
		require.NotEmpty(t, keys[key], "key %s is lost", key)
	}
	for key, value := range keys {
		require.Equal(t, "x", value, "key %s", key)
	}
	current, err := os.ReadFile(filepath.Join(dir, wiped.id, "state", "CURRENT"))
	require.NoError(t, err)
	require.NotEqual(t, "store-1\n", string(current), "the wiped node restored no snapshot")
	t.Logf("%d writes were acknowledged, and %d committed", len(writes.acked), len(keys))
}
