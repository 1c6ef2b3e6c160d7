package bench

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestColdFilesLeaveThePageCache(t *testing.T) {
	const size = 1 << 20
	dir := t.TempDir()
	var fs unix.Statfs_t
	require.NoError(t, unix.Statfs(dir, &fs))
	if !slices.Contains([]uint32{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC}, uint32(fs.Type)) {
		t.Skip("this file system may keep its pages")
	}
	file, err := os.Create(filepath.Join(dir, "data"))
	require.NoError(t, err)
	defer file.Close()
	_, err = file.Write(make([]byte, size))
	require.NoError(t, err)
	require.NoError(t, file.Sync())
	mapping, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED)
	require.NoError(t, err)
	defer func() { require.NoError(t, unix.Munmap(mapping)) }()

	for _, cold := range []bool{true, false} {
		require.NoError(t, setCache(dir, cold))
		resident := make([]byte, size/os.Getpagesize())
		_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mapping[0])), size, uintptr(unsafe.Pointer(&resident[0])))
		require.Zero(t, errno)
		require.Equal(t, !cold, resident[len(resident)/2]&1 == 1)
	}
}
