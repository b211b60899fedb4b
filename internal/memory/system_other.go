//go:build !linux

package memory

import (
	"runtime"

	"github.com/shirou/gopsutil/v4/mem"
)

// systemCeiling returns what the machine lets the heap hold.
func systemCeiling(h heap) ceiling { return ceiling{mostHeld(h), unlimited} }

func mostHeld(h heap) int {
	m, err := mem.VirtualMemory()
	if err != nil || m.Total == 0 {
		return unlimited
	}
	most := h.held() + int(min(m.Available, unlimited))
	// macOS keeps little memory free, and compresses that of idle programs when another asks.
	if runtime.GOOS == "darwin" {
		return max(most, int(m.Total/2))
	}
	return most
}

func unsteadyBytes() int { return 0 }
