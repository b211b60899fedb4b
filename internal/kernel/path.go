package kernel

import (
	"fmt"
	"os"
	"strings"
	"unsafe"
)

// A path is the kernels for one instruction set. The plain Go path has no
// tiles or sweeps.
type path struct {
	name  string
	lanes int
	dot   reduction
	tiles [words][]tile // by width in vectors, from 1

	activate, activateGradient, moments, mix, combine, multiply, peaks, adam sweep
	maxFloats, claim                                                         sweep
	exp, logistic, normal, quadratic, ramp, rampGradient                     sweep
	encodeUint8, encodeInt8, encodeInt16, toBFloat16, pairBFloat16, insert   sweep
	offsetUint8, offsetInt16, addCodes, quantize                             sweep
	rerangeUint8, rerangeInt32, rerangeAround                                sweep
}

// A sweep visits n elements, a positive multiple of its vector's. Each pointer
// is a stream of them or a [Table] with the given period; each s is a scalar.
type sweep func(p0, p1, p2, p3 *byte, n, period int, s0, s1, s2, s3 uint32)

// A reduction is a sweep that returns a sum.
type reduction func(p0, p1, p2, p3 *byte, n, period int, s0, s1, s2, s3 uint32) float32

var (
	paths  = append(vectorPaths(), &path{name: "go"})
	active = paths[0]
	// ErrPath is set if the variable QAT_KERNELS names no path of this machine.
	ErrPath = Use(os.Getenv("QAT_KERNELS"))
)

// Paths lists the paths that this machine can run, the fastest first.
func Paths() []string {
	var names []string
	for _, p := range paths {
		names = append(names, p.name)
	}
	return names
}

// Path returns the name of the path in use.
func Path() string { return active.name }

// Use selects a path; "" is the fastest. No kernel may be running, and what was
// prepared on another path must not be used again.
func Use(name string) error {
	for _, p := range paths {
		if name == "" || strings.EqualFold(name, p.name) {
			active = p
			return nil
		}
	}
	return fmt.Errorf("QAT_KERNELS: want one of %s, got %q", strings.Join(Paths(), ", "), name)
}

// vectors returns how many of n elements a sweep that takes width at a time
// can do. The plain loop does the rest.
func vectors(n, width int) int {
	if active.lanes == 0 {
		return 0
	}
	return n &^ (width - 1)
}

// at returns the address of s, which must have n elements.
func at[T any](s []T, n int) *byte {
	return (*byte)(unsafe.Pointer(&s[:n:len(s)][0]))
}
