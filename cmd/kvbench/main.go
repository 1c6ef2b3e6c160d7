// Command kvbench measures Boltwork beside bbolt, and checks every answer. The
// module in peers/ is the same command with more engines. See docs/kvbench.md.
package main

import (
	"github.com/boltwork/boltwork/internal/bench/cli"
	"github.com/boltwork/boltwork/internal/bench/engine/boltdb"
	"github.com/boltwork/boltwork/internal/bench/engine/boltwork"
)

func main() { cli.Main(boltwork.Engine, boltdb.Engine) }
