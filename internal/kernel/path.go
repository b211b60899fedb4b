package kernel

import (
	"fmt"
	"os"
	"strings"
)

// A path is the kernels for one instruction set. The plain Go path has no
// tiles or sweeps.
type path struct {
	name   string
	lanes  int           // of 32 bits, in a vector
	tiles  [words][]tile // by width in vectors, from 1
	slides []slide       // the widest first
	// transpose, if not nil, writes so many blocks of 8×8 words from a column of src to a row of dst.
	transpose func(dst, src *uint32, dstStride, srcStride, blocks int)
	sweeps
}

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
