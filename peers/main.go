// Command peers is kvbench with Badger, Pebble and SQLite added. It is a module
// of its own so that programs which use Boltwork do not depend on them.
package main

import (
	"github.com/boltwork/boltwork/internal/bench/cli"
	"github.com/boltwork/boltwork/internal/bench/engine"
	"github.com/boltwork/boltwork/internal/bench/engine/boltdb"
	"github.com/boltwork/boltwork/internal/bench/engine/boltwork"
)

func main() {
	cli.Main(append([]engine.Engine{boltwork.Engine, boltdb.Engine}, peers...)...)
}

var peers = []engine.Engine{
	{Name: "badger", Role: engine.TxPeer, Open: openBadger},
	{Name: "pebble", Role: engine.PlainPeer, Open: openPebble},
	{Name: "sqlite", Role: engine.TxPeer, Open: openSQLite},
}
