//go:build !cgo

package main

func releaseCMemory() {}
