package boltdb_test

import (
	"testing"

	"github.com/boltwork/boltwork/internal/bench/engine/boltdb"
	"github.com/boltwork/boltwork/internal/bench/engine/enginetest"
)

func TestEngine(t *testing.T) { enginetest.Run(t, boltdb.Engine) }
