package layers

import (
	"fmt"
	"math"
	"reflect"
)

// A Number is a setting for which 0 is a valid value and is not the default, such
// as a LeakyReLU's NegativeSlope. It holds any of Go's integers or floats, and nil
// stands for the default:
//
//	LeakyReLU{}                   // 0.3, as in Keras
//	LeakyReLU{NegativeSlope: 0.1} // 0.1
//	LeakyReLU{NegativeSlope: 0}   // 0
//
// Once a model has been built with the layer, the setting is a float64, or nil if
// it has no default.
type Number any

// Zero is how 0 is held in a setting of type float64 that has a default, where 0
// itself stands for that default. Only a layer of your own can have such a
// setting, and a [Number] is the clearer choice.
const Zero = math.SmallestNonzeroFloat64

// floatOf returns the value of a number that is not nil.
func floatOf(n Number) (float64, error) {
	switch v := reflect.ValueOf(n); {
	case v.CanFloat() && v.Float() == Zero:
		return 0, nil
	case v.CanFloat():
		return v.Float(), nil
	case v.CanInt():
		return float64(v.Int()), nil
	case v.CanUint():
		return float64(v.Uint()), nil
	}
	return 0, fmt.Errorf("want a number, got %T", n)
}

// float returns the value of a setting that has a default.
func (b *Builder) float(n Number) float64 {
	value, err := floatOf(n)
	if err != nil {
		b.Errorf("%w", err)
	}
	return value
}
