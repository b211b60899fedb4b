package kernel

import (
	"reflect"

	"github.com/go-qat/qat/internal/parallel"
)

// Offset is [Word.offset].
var Offset = Word.offset

// SharedParts points to the number of parts of the last product that the thread shared with others.
func SharedParts(s *parallel.Scratch) *int { return &stateOf(s).shared.parts }

// Missing names the kernels that the vector path in use lacks.
func Missing() (names []string) {
	var visit func(v reflect.Value)
	visit = func(v reflect.Value) {
		for field, value := range v.Fields() {
			if field.Anonymous {
				visit(value)
			} else if value.IsZero() && field.Name != "slides" && field.Name != "transpose" { // which only x86 has
				names = append(names, field.Name)
			}
		}
	}
	visit(reflect.ValueOf(*active))
	for _, word := range []Word{Float32, IntegerWord(), laneFloat32, laneUint8} {
		if active.tiles[word] == nil {
			names = append(names, "tiles")
		}
	}
	return names
}
