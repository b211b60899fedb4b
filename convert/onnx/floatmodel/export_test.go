package floatmodel

import (
	"maps"
	"slices"
)

// Operators returns the names of those that are read.
func Operators() []string { return slices.Sorted(maps.Keys(operators)) }
