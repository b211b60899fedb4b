package layers

import (
	"maps"
	"slices"
	"strings"
)

// An Operation is a function of keras.ops that a model recorded as a layer, as
// in x + 3 or x[:, 0]. Its class is "ops." and Keras's, such as "ops.Add". Its
// operands are the arguments of its [Node].
type Operation struct {
	Base
	// Settings is Keras's config, such as the "axis" of a mean.
	Settings map[string]any `keras:",rest"`
}

// Positional implements [Positional].
func (*Operation) Positional() {}

// An operator emits an operation.
type operator func(o operation, x *Value) *Value

// An operation is one call of an [Operation].
type operation struct {
	*Builder
	unread map[string]any // the settings that the operator has not asked for, which are an error
}

// setting returns a setting, and marks it as read.
func (o operation) setting(key string) any {
	defer delete(o.unread, key)
	return o.unread[key]
}

// numbers reads a setting of whole numbers.
func (o operation) numbers(key string) []int {
	value := o.setting(key)
	all, ok := integers(value)
	if !ok || len(all) == 0 {
		o.Errorf("want whole numbers as %s, got %s", key, brief(value))
		return []int{1}
	}
	return all
}

// number reads a setting of one number.
func (o operation) number(key string, byDefault float64) float64 {
	value := o.setting(key)
	_, one, _ := flatten(value)
	if len(one) == 1 {
		return float64(one[0])
	}
	if value != nil {
		o.Errorf("want a number as %s, got %s", key, brief(value))
	}
	return byDefault
}

var operators = map[string]operator{}

func registerOperators(all map[string]operator) {
	for class, emit := range all {
		operators[class] = emit
		Register("ops."+class, &Operation{})
	}
}

// Emit implements [Layer].
func (l *Operation) Emit(b *Builder, x *Value) *Value {
	emit := operators[strings.TrimPrefix(l.class, "ops.")]
	if emit == nil {
		return b.Errorf(`an Operation must be made by New, as in New("ops.Add")`)
	}
	o := operation{b, maps.Clone(l.Settings)}
	b.Argument(0, "x")
	y := emit(o, x)
	for _, key := range slices.Sorted(maps.Keys(o.unread)) {
		return b.Errorf("the setting %s = %s is not supported", key, brief(o.unread[key]))
	}
	return y
}
