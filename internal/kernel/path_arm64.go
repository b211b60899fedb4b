//go:build !purego

package kernel

import "golang.org/x/sys/cpu"

// Every arm64 processor has NEON. Without the dot products, codes are
// multiplied as 16-bit words.
func vectorPaths() []*path {
	dotProduct := neon
	dotProduct.name, neon.tiles[Int8] = "dotprod", nil
	if cpu.ARM64.HasASIMDDP {
		return []*path{&dotProduct, &neon}
	}
	return []*path{&neon}
}
