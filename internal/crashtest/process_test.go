package crashtest

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var killCount = flag.Int("kills", 20, "how many processes TestKill kills")

// orderVariable makes the test binary run a session instead of the tests.
const orderVariable = "BOLTWORK_CRASHTEST_ORDER"

type order struct {
	Dir     string
	Session session
	Earlier promises
}

func TestMain(m *testing.M) {
	if text, ok := os.LookupEnv(orderVariable); ok {
		fmt.Fprintln(os.Stderr, "the victim ended by itself:", victim(text))
		os.Exit(1)
	}
	m.Run()
}

// victim runs sessions until it is killed, and prints their promises. If its
// parent dies, so does its output, and that ends it.
func victim(text string) error {
	var o order
	if err := json.Unmarshal([]byte(text), &o); err != nil {
		return err
	}
	var mu sync.Mutex
	out, made := json.NewEncoder(os.Stdout), o.Earlier
	note := func(p promises) {
		mu.Lock()
		defer mu.Unlock()
		if made.add(p); out.Encode(made) != nil {
			os.Exit(1)
		}
	}
	for note(made); ; {
		if err := o.Session.run(o.Dir, made, note); err != nil {
			return err
		}
	}
}

// killOne starts a process on the store in dir, kills it at a random moment, and
// returns what had been promised by then.
func killOne(t *testing.T, random *rand.Rand, dir string, earlier promises) promises {
	s := session{Commits: uint64(1 + random.IntN(100)), Clients: 1 + random.IntN(4), NoSync: random.IntN(4) == 0}
	text, err := json.Marshal(order{dir, s, earlier})
	require.NoError(t, err)
	self, err := os.Executable()
	require.NoError(t, err)
	var complaints strings.Builder
	cmd := exec.CommandContext(t.Context(), self)
	cmd.Env, cmd.Stderr = append(os.Environ(), orderVariable+"="+string(text)), &complaints
	pipe, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	// A third die about when they are recovering, and the rest after some number
	// of promises, so that a slow machine tests as much as a fast one.
	lines := 1
	if random.IntN(3) > 0 {
		lines += random.IntN(200)
	}
	delay := time.Duration(math.Pow(200, random.Float64()) * float64(50*time.Microsecond))
	made, in := earlier, json.NewDecoder(pipe)
	for p := made; in.Decode(&p) == nil; made = p {
		if lines--; lines == 0 {
			defer time.AfterFunc(delay, func() { _ = cmd.Process.Kill() }).Stop()
		}
	}
	var exit *exec.ExitError
	require.True(t, errors.As(cmd.Wait(), &exit))
	require.Empty(t, complaints.String())
	return made
}

// storeLife is how many kills a store gets before another is created. Each
// process works out the model from the first commit, so a store must not grow old.
const storeLife = 20

func TestKill(t *testing.T) {
	random := newRandom(t)
	var commits uint64
	for done := 0; done < *killCount; {
		dir := filepath.Join(t.TempDir(), "store")
		var o oracle
		var made promises
		for end := min(done+storeLife, *killCount); done < end; done++ {
			// Looking changes nothing, so recovery is left to the next victim.
			made = killOne(t, random, dir, made)
			_, err := look(dir, &o, made)
			require.NoError(t, err, "kill %d", done+1)
		}
		require.NoError(t, session{Check: true}.run(dir, made, func(promises) {}))
		commits += made.Shown[0] + made.Shown[1]
	}
	t.Logf("%d kills, %d acknowledged commits", *killCount, commits)
}
