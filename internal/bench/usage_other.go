//go:build !linux

package bench

import (
	"io/fs"
	"time"
)

func systemUsage() (cpu time.Duration, written int64) { return 0, 0 }

// privateMemory is what the Go runtime holds.
func privateMemory() int64 {
	return readMetric("/memory/classes/total:bytes") - readMetric("/memory/classes/heap/released:bytes")
}

func allocated(info fs.FileInfo) int64 { return info.Size() }
