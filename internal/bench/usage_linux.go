package bench

import (
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// sectorSize is the unit of the kernel's block counts, whatever the device.
const sectorSize = 512

func systemUsage() (cpu time.Duration, written int64) {
	var u syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &u) != nil {
		return 0, 0
	}
	return time.Duration(u.Utime.Nano() + u.Stime.Nano()), int64(u.Oublock) * sectorSize //nolint:unconvert // 32 bits on some systems
}

// privateMemory is the resident memory that no file backs. It includes what C
// code allocates, and leaves out mapped files, which are the page cache's.
func privateMemory() int64 {
	var size, resident, shared int64
	text, err := os.ReadFile("/proc/self/statm")
	if _, scanErr := fmt.Sscan(string(text), &size, &resident, &shared); err != nil || scanErr != nil {
		return 0
	}
	return (resident - shared) * int64(os.Getpagesize())
}

// allocated leaves out a file's holes.
func allocated(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Blocks * sectorSize }
