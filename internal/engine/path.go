package engine

import "github.com/go-qat/qat/internal/kernel"

// kernelSets has the microkernels of each vector path, by its name.
var kernelSets = vectorKernels()

// active returns the microkernels of the path in use.
func active() *kernelSet {
	if k, ok := kernelSets[kernel.Path()]; ok {
		return k
	}
	return &plainKernels
}
