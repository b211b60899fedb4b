package main

import "syscall"

// peakMemory returns the largest resident set so far, in bytes.
func peakMemory() (int, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return int(usage.Maxrss), err
}
