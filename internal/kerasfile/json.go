package kerasfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
)

// Limits on a JSON document, far above those that people make.
const (
	freeValues = 1 << 20 // that any file may hold
	valueBytes = 8       // of a larger file, for each value that it holds
	maxLayers  = 50_000
)

// An Object is a JSON object. Its accessors give zero values for what is
// missing or of another type.
type Object map[string]any

// AsObject returns a decoded JSON value as an Object, or nil if it is none.
func AsObject(value any) Object {
	o, _ := value.(map[string]any)
	return o
}

// Object returns the object under a key.
func (o Object) Object(key string) Object { return AsObject(o[key]) }

// List returns the list under a key.
func (o Object) List(key string) []any {
	list, _ := o[key].([]any)
	return list
}

// Text returns the string under a key.
func (o Object) Text(key string) string {
	s, _ := o[key].(string)
	return s
}

// Number returns the number under a key.
func (o Object) Number(key string) float64 {
	n, _ := o[key].(float64)
	return n
}

// pythonWords finds strings, to pass over them, and the words that Python
// writes for numbers that JSON lacks.
var pythonWords = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|Infinity|NaN`)

// CheckJSON refuses a document that would take far more memory than its file, once decoded.
func CheckJSON(text []byte, fileSize int) error {
	values := bytes.Count(text, []byte(",")) + bytes.Count(text, []byte("[")) + 3*bytes.Count(text, []byte("{"))
	limit := max(freeValues, fileSize/valueBytes)
	if values > limit {
		return fmt.Errorf("its JSON is past the limit of %d values for a file of its size", limit)
	}
	if bytes.Count(text, []byte(`"trainable"`)) > maxLayers {
		return fmt.Errorf("it is past the limit of %d layers", maxLayers)
	}
	return nil
}

// ParseJSON decodes a document that has passed [CheckJSON], as Python writes it.
func ParseJSON(text []byte) (Object, error) {
	if bytes.Contains(text, []byte("Infinity")) || bytes.Contains(text, []byte("NaN")) {
		text = pythonWords.ReplaceAllFunc(text, func(word []byte) []byte {
			if word[0] == '"' {
				return word
			}
			return []byte(map[byte]string{'I': "1e300", 'N': `"NaN"`}[word[0]]) // 1e300 is infinite in float32
		})
	}
	var root map[string]any
	if err := json.Unmarshal(text, &root); err != nil {
		return nil, err
	}
	return AsObject(unwrap(root)), nil
}

// unwrap replaces Keras's wrappers of tuples and arrays by lists.
func unwrap(value any) any {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			value[i] = unwrap(item)
		}
	case map[string]any:
		if value["type"] == "ndarray" { // as Keras 2.2 writes a ReLU's settings
			return value["value"]
		}
		config := Object(value).Object("config")
		switch value["class_name"] {
		case "__tuple__", "TensorShape":
			if config != nil {
				return unwrap(config["value"])
			}
			return unwrap(value["items"])
		case "__numpy__", "__tensor__":
			return unwrap(config["value"])
		}
		for key, item := range value {
			value[key] = unwrap(item)
		}
	}
	return value
}

// A Reference names a result of one of a layer's calls.
type Reference struct {
	Layer        string
	Node, Result int
}

// AsReference reads a tensor as Keras 3 writes it, or as the ["layer", node, result]
// of Keras 2, which may end in the keywords of the call.
func AsReference(value any) (r Reference, keywords Object, ok bool) {
	o := AsObject(value)
	if o["class_name"] == "__keras_tensor__" {
		value = o.Object("config")["keras_history"]
	}
	list, _ := value.([]any)
	if len(list) != 3 && len(list) != 4 {
		return r, nil, false
	}
	layer, named := list[0].(string)
	node, numbered := list[1].(float64)
	result, indexed := list[2].(float64)
	return Reference{layer, int(node), int(result)}, AsObject(list[len(list)-1]), named && numbered && indexed
}
