package main

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

// peakMemory returns the largest working set so far, in bytes.
func peakMemory() (int, error) {
	var counters struct { // PROCESS_MEMORY_COUNTERS
		size, pageFaults uint32
		peakWorkingSet   uintptr
		_                [7]uintptr
	}
	get := windows.NewLazySystemDLL("kernel32.dll").NewProc("K32GetProcessMemoryInfo")
	ok, _, err := get.Call(uintptr(windows.CurrentProcess()), uintptr(unsafe.Pointer(&counters)), unsafe.Sizeof(counters))
	if ok == 0 {
		return 0, err
	}
	return int(counters.peakWorkingSet), nil
}
