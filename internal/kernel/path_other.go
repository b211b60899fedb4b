//go:build (!amd64 && !arm64) || purego

package kernel

func vectorPaths() []*path { return nil }
