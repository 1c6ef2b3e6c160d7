package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/internal/bench/engine"
	"github.com/boltwork/boltwork/internal/bench/engine/enginetest"
	"github.com/boltwork/boltwork/internal/bench/report"
)

// kvbench runs the command in the test's current folder.
func kvbench(t *testing.T, args string) (status int, stdout, stderr string) {
	engines := []engine.Engine{
		enginetest.Faulty("ours", engine.Subject, enginetest.Faults{}),
		enginetest.Faulty("peer", engine.TxPeer, enginetest.Faults{}),
		enginetest.Faulty("blind", engine.TxPeer, enginetest.Faults{
			Get: func([]enginetest.Record) []enginetest.Record { return nil },
		}),
	}
	var out, errs strings.Builder
	status = run(t.Context(), strings.Fields("--dir . --duration 2ms --warmup 0 --keys 100 "+args), &out, &errs, engines)
	return status, out.String(), errs.String()
}

func TestFlagsReachTheReport(t *testing.T) {
	t.Chdir(t.TempDir())
	status, stdout, stderr := kvbench(t,
		"--workload YCSB-A,get,get --engine ours,peer --clients 1,3 --key-prefix 100 --value-size 1KiB --skew 0 --format json")
	require.Equal(t, exitOK, status, stderr)
	assert.Empty(t, stderr)
	var r report.Report
	require.NoError(t, json.Unmarshal([]byte(stdout), &r))
	require.Len(t, r.Cases, 4)
	assert.Equal(t, "ycsb-a, 3 clients", r.Cases[1].Title())
	assert.Equal(t, "100 keys of 116 B, values of 1024 B, prefix of 100 B, 2ms", r.Cases[1].Setting())
	assert.Equal(t, "peer", r.Cases[3].VersusBest.Engine)

	require.NoError(t, os.WriteFile("saved.json", []byte(stdout), 0o600))
	status, stdout, _ = kvbench(t, "--from saved.json --format svg")
	assert.Equal(t, exitOK, status)
	assert.Contains(t, stdout, "ycsb-a, 3 clients")
}

func TestWrongAnswerIsAFinding(t *testing.T) {
	t.Chdir(t.TempDir())
	status, stdout, stderr := kvbench(t, "--workload get")
	assert.Equal(t, exitFinding, status)
	assert.Regexp(t, `blind +WRONG`, stdout)
	assert.Contains(t, stdout, "the best peer (peer)")
	assert.Contains(t, stderr, "get, 2 clients, blind: wrong answer: key")
}

func TestWrongCallChangesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("mine", []byte("\x00"), 0o600))
	for args, want := range map[string]string{
		"--bogus":                          "unknown flag",
		"get":                              `unknown command "get"`,
		"--workload all,nope":              `unknown workload "nope"; choose from put, `,
		"--engine pebble":                  `unknown engine "pebble"`,
		"--format xml":                     `unknown format "xml"`,
		"--clients 4,0":                    "--clients is 0",
		"--keys -1":                        "--keys is -1",
		"--duration 0s":                    "--duration is 0s",
		"--skew NaN":                       "--skew is NaN",
		"--key-size 16 --key-prefix 9":     "--key-size is 16, but must be from 17",
		"--value-size 65MiB":               "--value-size is",
		"--value-size -1":                  "not a size",
		"--dir mine":                       "mine is not a folder",
		"--dir absent":                     "absent",
		"--trace mine":                     "overwrites nothing",
		"--cpuprofile p --memprofile p":    "overwrites nothing",
		"--cpuprofile absent/p":            "absent",
		"--engine peer --trace t":          "needs boltwork",
		"--workload index --input .":       "no text file",
		"--workload index --input nowhere": "nowhere",
		"--from mine":                      "not a report",
	} {
		status, stdout, stderr := kvbench(t, args)
		assert.Equal(t, exitUsage, status, args)
		assert.Empty(t, stdout, args)
		assert.Contains(t, stderr, want, args)
	}
	left, err := filepath.Glob("*")
	require.NoError(t, err)
	assert.Equal(t, []string{"mine"}, left)
}

func TestHelpAndVersion(t *testing.T) {
	for args, want := range map[string]string{"--help": "* transfer-hot", "--version": "kvbench version "} {
		status, stdout, _ := kvbench(t, args)
		assert.Equal(t, exitOK, status)
		assert.Contains(t, stdout, want)
	}
}
