package crashtest

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

var cutCount = flag.Int("cuts", 6, "how many times TestRealPowerCut cuts the power")

func command(name string, args ...string) error {
	if out, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %v: %w: %s", name, args, err, out)
	}
	return nil
}

// A mountPoint is a directory of the test's own. Whatever is mounted there is
// unmounted when the test ends.
type mountPoint struct {
	t       *testing.T
	dir     string
	mounted bool
}

// mountOrSkip mounts something on a new directory.
func mountOrSkip(t *testing.T, args ...string) *mountPoint {
	p := &mountPoint{t: t, dir: t.TempDir()}
	t.Cleanup(p.unmount)
	if err := p.mount(args...); err != nil {
		t.Skipf("this test needs to mount a file system, which takes root: %v", err)
	}
	return p
}

func (p *mountPoint) mount(args ...string) error {
	err := command("mount", append(args, p.dir)...)
	p.mounted = p.mounted || err == nil
	return err
}

func (p *mountPoint) unmount() {
	if !p.mounted {
		return
	}
	p.mounted = false
	if err := command("umount", p.dir); err != nil {
		require.NoError(p.t, errors.Join(err, command("umount", "--lazy", p.dir)))
	}
}

// loop mounts an image so that ext4 commits its journal only when it is told to.
func loop(image string) []string { return []string{"-t", "ext4", "-o", "loop,commit=300", image} }

const imageSize = 32 << 20

func newImage(t *testing.T, dir string) string {
	image := filepath.Join(dir, "disk.img")
	require.NoError(t, os.WriteFile(image, nil, 0o600))
	require.NoError(t, os.Truncate(image, imageSize))
	if err := command("mkfs.ext4", "-qF", "-b", "4096", "-E", "lazy_itable_init=0,lazy_journal_init=0", image); err != nil {
		t.Skipf("this test needs to make an ext4 image: %v", err)
	}
	return image
}

// cutPower leaves on p only what has reached its image: it copies the image from
// under the mount, and mounts the copy.
func (p *mountPoint) cutPower(image string) {
	// Writes that were on their way may land during a copy, which is then of no
	// one moment.
	cut := image + ".cut"
	for tries := 1; ; tries++ {
		require.NoError(p.t, command("cp", "--sparse=always", image, cut))
		err := command("cmp", image, cut)
		if err == nil {
			break
		}
		require.Less(p.t, tries, 20, "the image never came to rest: %v", err)
	}
	p.unmount()
	require.NoError(p.t, os.Rename(cut, image))
	require.NoError(p.t, p.mount(loop(image)...))
}

func TestRealPowerCut(t *testing.T) {
	random := newRandom(t)
	image := newImage(t, t.TempDir())
	p := mountOrSkip(t, loop(image)...)
	var commits, lost uint64
	for done := 0; done < *cutCount; {
		dir := filepath.Join(p.dir, fmt.Sprint(done), "store")
		var o oracle
		var made promises
		for end := min(done+storeLife/2, *cutCount); done < end; done++ {
			for range 1 + random.IntN(2) { // a second victim recovers from the page cache
				made = killOne(t, random, dir, made)
			}
			cached, err := look(dir, &o, made)
			require.NoError(t, err, "before cut %d", done+1)
			canary := filepath.Join(p.dir, "unsynced")
			require.NoError(t, os.WriteFile(canary, []byte("lost"), 0o600))

			p.cutPower(image)
			if text, _ := os.ReadFile(canary); len(text) > 0 {
				t.Logf("cut %d proves little: something had flushed the file system", done+1)
			}
			require.NoError(t, os.RemoveAll(canary))
			made = made.afterPowerCut()
			at, err := look(dir, &o, made)
			require.NoError(t, err, "cut %d", done+1)
			if at != cached {
				lost++
			}
		}
		require.NoError(t, session{Check: true}.run(dir, made, func(promises) {}))
		require.NoError(t, os.RemoveAll(dir))
		commits += made.Durable[0] + made.Durable[1]
	}
	t.Logf("%d cuts, %d durable commits; %d cuts took commits that were only in the page cache", *cutCount, commits, lost)
}

// exhaust runs sessions until the disk fails one, and checks that reads go on.
func exhaust(t *testing.T, dir string, made *promises) error {
	var mu sync.Mutex
	note := func(p promises) {
		mu.Lock()
		defer mu.Unlock()
		made.add(p)
	}
	s := session{Commits: 300, Clients: 2}
	db, err := kv.Open(dir, s.options())
	if err == nil {
		err = s.use(db, *made, note)
		require.NoError(t, servesReads(db, *made, note))
		err = errors.Join(err, db.Close())
	}
	require.NotErrorIs(t, err, errBroken)
	require.NotErrorIs(t, err, kv.ErrCorrupt)
	require.NoError(t, leaks(dir))
	return err
}

// Here bbolt's own writes fail too, and Load's scratch file.
func TestRealFullDisk(t *testing.T) {
	p := mountOrSkip(t, "-t", "tmpfs", "-o", "size=4k", "tmpfs")
	dir := filepath.Join(p.dir, "store")
	var made promises
	failures := 0
	for size := 4; size <= 200; size += 4 * thin(2) {
		require.NoError(t, os.RemoveAll(dir))
		require.NoError(t, p.mount("-o", fmt.Sprintf("remount,size=%dk", size)))
		made = promises{}
		err := exhaust(t, dir, &made)
		if err == nil {
			break
		}
		failures++
		require.ErrorIs(t, err, syscall.ENOSPC)
		_, err = look(dir, new(oracle), made)
		require.NoError(t, err, "read-only, on a full disk of %d KiB", size)

		require.NoError(t, p.mount("-o", "remount,size=8m"))
		require.NoError(t, session{Commits: 2, Clients: 1, Check: true}.run(dir, made, func(promises) {}))
	}
	t.Logf("%d full disks", failures)
	require.Positive(t, failures)
}

// An image on a file system that has no room for it makes the kernel fail syncs.
func TestRealFailedSync(t *testing.T) {
	host := mountOrSkip(t, "-t", "tmpfs", "-o", "size=64m", "tmpfs")
	image := newImage(t, host.dir)
	p := mountOrSkip(t, loop(image)...)
	dir := filepath.Join(p.dir, "store")
	rounds := 24 / thin(6)
	for round := range rounds {
		p.unmount()
		require.NoError(t, os.Remove(image))
		require.NoError(t, p.mount(loop(newImage(t, host.dir))...))
		var made promises
		require.NoError(t, session{Commits: 1, Clients: 1}.run(dir, made, func(promises) {}))

		// Everything but ext4's free blocks gets room, so that only files' writes fail.
		var ext4, tmpfs syscall.Statfs_t
		require.NoError(t, syscall.Statfs(p.dir, &ext4))
		require.NoError(t, command("fallocate", "-l", fmt.Sprint(imageSize-ext4.Bfree*4096), image))
		require.NoError(t, syscall.Statfs(host.dir, &tmpfs))
		room := (tmpfs.Blocks-tmpfs.Bfree)*uint64(tmpfs.Bsize) + uint64(round)*(192<<10)/uint64(rounds)
		require.NoError(t, host.mount("-o", fmt.Sprintf("remount,size=%d", room)))
		err := exhaust(t, dir, &made)
		require.NoError(t, host.mount("-o", "remount,size=64m"))
		if !errors.Is(err, syscall.ENOSPC) {
			require.ErrorIs(t, err, syscall.EIO)
		}

		db, err := kv.Open(dir, nil)
		require.NoError(t, err)
		made.Shown, err = new(oracle).check(db, made.Shown)
		require.NoError(t, errors.Join(err, db.Close()))
		p.cutPower(image)
		require.NoError(t, session{Check: true}.run(dir, made, func(promises) {}))
	}
}
