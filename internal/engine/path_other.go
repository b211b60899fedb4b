//go:build (!amd64 && !arm64) || purego

package engine

func vectorKernels() map[string]*kernelSet { return nil }
