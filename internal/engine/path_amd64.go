//go:build !purego

package engine

import "golang.org/x/sys/cpu"

func vectorKernels() map[string]*kernelSet {
	// A pairing pays only where additions run on units that cannot multiply.
	// AMD's cores have those, and only they have this set of extensions.
	if !cpu.X86.HasAVX512BF16 || cpu.X86.HasAMXBF16 || !cpu.X86.HasAVX512VBMI {
		avx512.words[uint8Word].paired, avx512.words[int16Word].paired = nil, nil
	}
	return map[string]*kernelSet{"avx512": &avx512, "avx2": &avx2}
}
