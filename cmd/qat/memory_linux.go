package main

import (
	"fmt"
	"os"
	"strings"
)

// peakMemory returns the largest resident set so far, in bytes. It does not ask
// getrusage, which on Linux starts from that of the parent process.
func peakMemory() (int, error) {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return 0, err
	}
	var kib int
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	if _, err := fmt.Sscan(line, &kib); err != nil {
		return 0, fmt.Errorf("reading the peak memory: %w", err)
	}
	return kib << 10, nil
}
