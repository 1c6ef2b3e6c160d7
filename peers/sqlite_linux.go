package main

// SQLite's own build syncs with fdatasync where there is one. The driver's
// leaves that out and calls fsync, which also commits the file's times. Linking
// one to the other reaches C code only: Go makes its own system calls.

/*
#cgo LDFLAGS: -Wl,--wrap=fsync
#include <unistd.h>
int __wrap_fsync(int fd) { return fdatasync(fd); }
*/
import "C"
