package main

/*
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
static void release(void) { malloc_trim(0); }
#else
static void release(void) {}
#endif
*/
import "C"

// releaseCMemory returns what C code has freed to the system. Kept, it would be
// reused by the next turn without showing in that turn's peak memory.
func releaseCMemory() { C.release() }
