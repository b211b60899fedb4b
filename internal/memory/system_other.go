//go:build !linux

package memory

import (
	"runtime"

	"github.com/shirou/gopsutil/v4/mem"
)

// systemCeiling returns the most that the heap may hold.
func systemCeiling(h heap) int {
	most := h.held() + physicalRoom()
	// macOS keeps little memory free, and compresses that of idle programs when another asks.
	if m, err := mem.VirtualMemory(); err == nil && runtime.GOOS == "darwin" {
		return max(most, int(m.Total/2))
	}
	return most
}
