//go:build !purego

package engine

// The two paths share their microkernels. Only the first multiplies bytes, which takes the dot-product instructions.
func vectorKernels() map[string]*kernelSet {
	dotProduct := neon
	dotProduct.word = int8Word
	return map[string]*kernelSet{"dotprod": &dotProduct, "neon": &neon}
}
