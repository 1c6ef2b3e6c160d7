package main

import (
	"testing"

	"github.com/boltwork/boltwork/internal/bench/engine/enginetest"
)

func TestPeers(t *testing.T) {
	// Badger checks the keys that a scan returned for conflicts, but not its gaps.
	mayBeWrong := map[string][]string{"badger": {"booking"}}
	for _, e := range peers {
		t.Run(e.Name, func(t *testing.T) { enginetest.Run(t, e, mayBeWrong[e.Name]...) })
	}
}
