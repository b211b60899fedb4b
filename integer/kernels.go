package integer

import "github.com/go-qat/qat/internal/kernel"

// Kernels names the instruction set that inference and training use on this
// processor. It fails if the variable QAT_KERNELS asks for one that is missing.
func Kernels() (string, error) { return kernel.Path(), kernel.ErrPath }
