//go:build !purego

package kernel

import "golang.org/x/sys/cpu"

func vectorPaths() []*path {
	var found []*path
	x := &cpu.X86
	if x.HasAVX512F && x.HasAVX512BW && x.HasAVX512DQ && x.HasAVX512VL && x.HasAVX512VNNI {
		// Processors with AMX multiply bfloat16 vectors no faster than float32.
		if !x.HasAVX512BF16 || x.HasAMXBF16 {
			avx512.tiles[BFloat16] = nil
		}
		found = append(found, &avx512)
	}
	if x.HasAVX2 && x.HasFMA {
		found = append(found, &avx2)
	}
	return found
}
