package walletdb_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/btcsuite/btcwallet/walletdb"
	"github.com/btcsuite/btcwallet/walletdb/walletdbtest"
	"github.com/stretchr/testify/require"

	adapter "github.com/boltwork/boltwork/contrib/walletdb"
)

func TestMain(m *testing.M) {
	if err := walletdb.RegisterDriver(adapter.Driver()); err != nil {
		panic(err)
	}
	m.Run()
}

func TestInterface(t *testing.T) { walletdbtest.TestInterface(t, "boltwork", t.TempDir()) }

func TestOpen(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "wallet")
	_, err := walletdb.Open("boltwork", dir)
	require.Equal(t, walletdb.ErrDbDoesNotExist, err)
	_, err = walletdb.Create("boltwork", 7)
	require.ErrorContains(t, err, "a directory")

	db, err := walletdb.Create("boltwork", dir)
	require.NoError(t, err)
	_, err = walletdb.Open("boltwork", dir)
	require.Equal(t, walletdb.ErrDbAlreadyOpen, err)
	require.NoError(t, db.Close())
	_, err = db.BeginReadTx()
	require.Equal(t, walletdb.ErrDbNotOpen, err)
}

func ExampleDriver() {
	dir, _ := os.MkdirTemp("", "wallet")
	defer os.RemoveAll(dir)
	db, err := adapter.Driver().Create(dir)
	if err != nil {
		panic(err)
	}
	defer db.Close()
	fmt.Println(walletdb.Update(db, func(tx walletdb.ReadWriteTx) error {
		return tx.DeleteTopLevelBucket([]byte("addresses"))
	}))
	// Output: bucket not found
}
