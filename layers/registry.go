package layers

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"
)

var registry = struct {
	sync.RWMutex
	examples map[string]Layer
	classes  map[reflect.Type]string
}{examples: map[string]Layer{}, classes: map[reflect.Type]string{}}

// Register makes a copy of example the layer that files call class. A Lambda
// layer is looked up by its own name instead.
//
// Each setting is a field with a tag such as `keras:"units"`, which names its
// key in the config. After the key may come ",not" for a bool that is the
// opposite of Keras's, ",default=JSON" for what the zero value stands for, or
// ",omitzero" for a key that is written only when set. A blank field stands for
// a key that is read and dropped, or with ",only=JSON" must have that value. A
// last field of type map[string]any tagged ",rest" takes all other keys.
//
// Give a setting the type [Number] if 0 is a valid value and is not its default.
func Register(class string, example Layer) {
	registry.Lock()
	defer registry.Unlock()
	registry.examples[class] = example
	t := reflect.TypeOf(example).Elem()
	if registry.classes[t] == "" {
		registry.classes[t] = class
	}
}

// register registers layers under the names of their types.
func register(examples ...Layer) {
	for _, l := range examples {
		Register(reflect.TypeOf(l).Elem().Name(), l)
	}
}

// Classes returns the registered class names, sorted.
func Classes() []string {
	registry.RLock()
	defer registry.RUnlock()
	return slices.Sorted(maps.Keys(registry.examples))
}

// New returns a layer of a class with default settings, or nil if the class is
// not registered.
func New(class string) Layer {
	registry.RLock()
	defer registry.RUnlock()
	example, ok := registry.examples[class]
	if !ok {
		return nil
	}
	l := cloner{map[*Base]Layer{}, map[*Node]*Node{}}.layer(example)
	*l.Common() = Base{class: class}
	t := reflect.TypeOf(l).Elem()
	if registry.classes[t] == t.Name() {
		l.Common().class = "" // it was registered as a preset of a built-in class, and is saved as that class
	}
	return l
}

// Class returns the class that a layer was made as by [New], or the first that
// its type was registered as, or else the name of its type.
func Class(l Layer) string {
	if named, ok := l.(interface{ className() string }); ok {
		return named.className()
	}
	if l.Common().class != "" {
		return l.Common().class
	}
	registry.RLock()
	defer registry.RUnlock()
	t := reflect.TypeOf(l).Elem()
	return cmp.Or(registry.classes[t], t.Name())
}
