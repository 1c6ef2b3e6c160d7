package isolationtest

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

// A scan that crosses a run of deleted keys tells later scans to jump it. A
// snapshot must not do so for a run into which a commit that it cannot see has
// put a key, wherever that commit lies.
func TestOldSnapshotHidesNoKeyFromLaterScans(t *testing.T) {
	for name, frozen := range map[string]bool{"active memtable": false, "frozen memtable": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, ctx := open(t, kv.Options{}), t.Context()
				require.NoError(t, s.Update(ctx, func(tx *kv.Tx) error {
					return repeat(100, func(i int) error { return tx.Delete(numbered("k", i)) })
				}))
				s.disk.hold()
				go func() { assert.NoError(t, s.Put(ctx, numbered("k", 50), []byte("live"))) }()
				synctest.Wait()
				if frozen { // a load begins with a checkpoint, which freezes and then syncs
					go func() { assert.NoError(t, (&stage{store: s}).load(ctx, "z=1")) }()
					synctest.Wait()
				}
				require.Empty(t, s.contents(t))

				tx, err := s.Begin(ctx)
				require.NoError(t, err)
				assert.Equal(t, map[string]string{"k000050": "live"}, collect(tx, kv.Prefix([]byte("k"))))
				s.disk.release(nil)
				require.NoError(t, tx.Commit())
				synctest.Wait()
			})
		})
	}
}
