package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// A cluster is the node processes that this process has started.
type cluster struct {
	dir    string
	stderr *os.File

	mu      sync.Mutex
	running []*member
}

type member struct {
	addresses
	id    string
	cmd   *exec.Cmd
	stdin io.Closer
}

// form starts three nodes. The first founds the cluster, and the others join it.
func (c *cluster) form(ctx context.Context) error {
	if _, err := c.start("node1", "-found"); err != nil {
		return err
	}
	for _, id := range []string{"node2", "node3"} {
		if _, err := c.join(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) start(id string, args ...string) (*member, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	m := &member{id: id, cmd: exec.Command(self, append(args, "-node", id, "-dir", filepath.Join(c.dir, id))...)}
	m.cmd.Stderr = c.stderr
	if m.stdin, err = m.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := m.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := m.cmd.Start(); err != nil {
		return nil, err
	}
	if err := json.NewDecoder(stdout).Decode(&m.addresses); err != nil {
		return nil, fmt.Errorf("%s did not start: %w", id, errors.Join(err, m.stdin.Close(), m.cmd.Wait()))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running = append(c.running, m)
	return m, nil
}

// join starts a node and adds it to the cluster. Of a node that is a member
// already, that changes only the address.
func (c *cluster) join(ctx context.Context, id string) (*member, error) {
	m, err := c.start(id)
	if err == nil {
		_, err = c.untilLeaderAccepts(ctx, "/add/"+id+"/"+string(m.Raft))
	}
	return m, err
}

func (c *cluster) members() []*member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.running)
}

// untilLeaderAccepts posts a request, which must be safe to repeat, to each node
// in turn. It returns the node that carried it out.
func (c *cluster) untilLeaderAccepts(ctx context.Context, path string) (leader *member, err error) {
	err = retry(ctx, func() (err error) {
		for _, leader = range c.members() {
			if _, err = leader.call(ctx, http.MethodPost, path, ""); err == nil {
				break
			}
		}
		return err
	})
	return leader, err
}

// stop ends every node, and reports those that had failed or been killed.
func (c *cluster) stop() (err error) {
	members := c.members()
	for _, m := range members {
		_ = m.stdin.Close()
	}
	for _, m := range members {
		if failure := m.cmd.Wait(); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", m.id, failure))
		}
	}
	return err
}

var client = &http.Client{Timeout: 2 * patience}

func (m *member) call(ctx context.Context, method, path, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, m.URL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s %s: %s", m.id, method, path, answer)
	}
	return answer, err
}

// retry calls try until it succeeds or ctx ends.
func retry(ctx context.Context, try func() error) error {
	for {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(20 * time.Millisecond):
		}
	}
}
