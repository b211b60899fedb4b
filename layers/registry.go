package layers

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
)

var registry = struct {
	sync.RWMutex
	types   map[string]reflect.Type
	classes map[reflect.Type]string
}{types: map[string]reflect.Type{}, classes: map[reflect.Type]string{}}

// Register makes the type of example the layer that files call class. A Lambda
// layer is looked up by its own name instead.
//
// Each setting is a field with a tag such as `keras:"units"`, which names its
// key in the config. After the key may come ",not" for a bool that is the
// opposite of Keras's, ",default=JSON" for what the zero value stands for, or
// ",omitzero" for a key that is written only when set. A blank field stands for
// a key that is read and dropped, or with ",only=JSON" must have that value.
func Register(class string, example Layer) {
	registry.Lock()
	defer registry.Unlock()
	t := reflect.TypeOf(example).Elem()
	registry.types[class] = t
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
	return slices.Sorted(maps.Keys(registry.types))
}

// New returns a layer of a class with default settings, or nil if the class is
// not registered.
func New(class string) Layer {
	registry.RLock()
	defer registry.RUnlock()
	if t := registry.types[class]; t != nil {
		return reflect.New(t).Interface().(Layer)
	}
	return nil
}

// Class returns the name under which a layer's type was first registered, or
// else the name of the type.
func Class(l Layer) string {
	if named, ok := l.(interface{ class() string }); ok {
		return named.class()
	}
	registry.RLock()
	defer registry.RUnlock()
	t := reflect.TypeOf(l).Elem()
	if class := registry.classes[t]; class != "" {
		return class
	}
	return t.Name()
}

var (
	nonWord   = regexp.MustCompile(`^.*[>.]|\W+`)
	wordStart = regexp.MustCompile(`(.)([A-Z][a-z]+)`)
	caseStep  = regexp.MustCompile(`([a-z])([A-Z])`)
)

// SnakeCase spells a class as Keras does in names: "ReLU" is "re_lu".
func SnakeCase(class string) string {
	name := wordStart.ReplaceAllString(nonWord.ReplaceAllString(class, ""), "${1}_$2")
	return strings.ToLower(caseStep.ReplaceAllString(name, "${1}_$2"))
}
