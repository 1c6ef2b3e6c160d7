package crashtest

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/internal/fault"
	"github.com/boltwork/boltwork/internal/vfs"
	"github.com/boltwork/boltwork/kv"
)

var (
	seed = flag.Uint64("seed", 1, "seed of the random choices; 0 picks one")
	full = flag.Bool("full", false, "try every kind of crash at every step, and fail every call")
)

func newRandom(t *testing.T) *rand.Rand {
	s := *seed
	if s == 0 {
		s = rand.Uint64()
	}
	t.Logf("-seed %d", s)
	return rand.New(rand.NewPCG(s, 0))
}

// thin returns by how much to thin out a list of cases: n, more with -short,
// and not at all with -full.
func thin(n int) int {
	switch {
	case *full:
		return 1
	case testing.Short():
		return 4 * n
	}
	return n
}

// A machine is a simulated disk with a store on it, and a record of which
// promises had been made at each of the disk's steps.
type machine struct {
	*fault.Disk
	t       *testing.T
	random  *rand.Rand
	dir     string
	history string // how it came to be
	start   int    // the disk's steps when it booted
	end     int    // if it is set, eachCrash goes no further
	hook    fault.Hook
	discard func()

	mu     sync.Mutex
	ledger []entry // ascending
}

type entry struct {
	steps int
	promises
}

func newMachine(t *testing.T, random *rand.Rand) *machine {
	return boot(t, random, fault.NewDisk(t.TempDir()), promises{})
}

func boot(t *testing.T, random *rand.Rand, disk *fault.Disk, made promises) *machine {
	// The store is two levels down, so that Open has a parent to create.
	m := &machine{Disk: disk, t: t, random: random, dir: filepath.Join(disk.Root(), "data", "store"), start: disk.Steps()}
	m.ledger = []entry{{0, made}}
	undo := vfs.Substitute(m.dir, disk)
	m.discard = func() {
		undo()
		require.NoError(t, os.RemoveAll(disk.Root()))
	}
	return m
}

// setHook sets a hook that the machine's successors inherit.
func (m *machine) setHook(h fault.Hook) {
	m.hook = h
	m.SetHook(h)
}

func (m *machine) note(p promises) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p.add(m.ledger[len(m.ledger)-1].promises)
	m.ledger = append(m.ledger, entry{m.Steps(), p})
}

func (m *machine) promisedBy(steps int) (p promises) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, e := range m.ledger {
		if e.steps <= steps {
			p = e.promises
		}
	}
	return p
}

func (m *machine) promised() promises { return m.promisedBy(m.Steps()) }

func (m *machine) run(s session) error { return m.explain(s.run(m.dir, m.promised(), m.note)) }

func (m *machine) explain(err error) error {
	if err != nil && m.history != "" {
		err = fmt.Errorf("%s%w", m.history, err)
	}
	return err
}

// crash returns m as it would be had it crashed after so many steps.
func (m *machine) crash(steps int, c fault.Crash) *machine {
	root, err := os.MkdirTemp(filepath.Dir(m.Root()), "")
	require.NoError(m.t, err)
	disk, err := m.Crash(steps, c, m.random, root)
	require.NoError(m.t, err)
	made := m.promisedBy(steps)
	if c != fault.Kill {
		made = made.afterPowerCut()
	}
	next := boot(m.t, m.random, disk, made)
	next.history = fmt.Sprintf("%s%q at step %d of %d: ", m.history, c, steps-m.start, m.Steps()-m.start)
	next.setHook(m.hook)
	return next
}

// eachCrash tries crashes of the given kinds at m's steps, one pair in every so
// many, until visit fails. The kinds take turns, so with as many kinds as that,
// each step has one. It returns how many it tried.
func (m *machine) eachCrash(kinds []fault.Crash, every int, visit func(*machine) error) (tried int, err error) {
	turn := m.random.IntN(every)
	for steps := m.start; steps <= cmp.Or(m.end, m.Steps()); steps++ {
		for i, c := range kinds {
			if (turn+steps+i*max(every/len(kinds), 1))%every != 0 {
				continue
			}
			next := m.crash(steps, c)
			err := visit(next)
			next.discard()
			if tried++; err != nil {
				return tried, err
			}
		}
	}
	return tried, nil
}

// look checks the store by opening it read-only, which must write nothing.
func (m *machine) look() (progress, error) {
	before := m.Steps()
	at, err := look(m.dir, new(oracle), m.promised())
	if m.Steps() != before {
		err = errors.Join(err, errors.New("a read-only store wrote"))
	}
	return at, m.explain(err)
}

func look(dir string, o *oracle, made promises) (progress, error) {
	db, err := kv.Open(dir, &kv.Options{ReadOnly: true})
	if errors.Is(err, kv.ErrNotStore) && made == (promises{}) {
		return progress{}, nil // its creation was cut short
	} else if err != nil {
		return progress{}, err
	}
	at, err := o.check(db, made.Shown)
	if ceiling := db.Sequences()[sequenceName]; ceiling < made.ID {
		err = errors.Join(err, fmt.Errorf("NextID had returned %d, and would go on from %d", made.ID, ceiling))
	}
	return at, errors.Join(err, db.Close())
}

func (m *machine) intact() error {
	_, err := m.look()
	return err
}

// recovers checks that the store has kept its promises and still works.
func (m *machine) recovers() error {
	if err := m.run(session{Commits: 1, Clients: 1, Check: true}); err != nil {
		return err
	}
	return m.intact()
}
