package keras

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
)

// Limits on a file, far above those that people make.
const (
	maxFile      = 1 << 31 // bytes, also of an archive's weights
	freeConfig   = 1 << 25 // bytes of JSON that any file may hold; a larger file, its own size
	freeValues   = 1 << 20 // in it; a larger file may hold one for each valueBytes
	valueBytes   = 8
	maxLayers    = 50_000 // as many as a model may call
	maxExpansion = 100    // of compressed weights, past 32 MiB
	maxNesting   = 32     // of layers and models
)

// An object is a JSON object. Its accessors give zero values for what is
// missing or of another type.
type object map[string]any

func asObject(value any) object {
	o, _ := value.(map[string]any)
	return o
}

func (o object) object(key string) object { return asObject(o[key]) }

func (o object) list(key string) []any {
	list, _ := o[key].([]any)
	return list
}

func (o object) text(key string) string {
	s, _ := o[key].(string)
	return s
}

func (o object) number(key string) float64 {
	n, _ := o[key].(float64)
	return n
}

// pythonWords finds strings, to pass over them, and the words that Python
// writes for numbers that JSON lacks.
var pythonWords = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|Infinity|NaN`)

// checkJSON bounds what a document from a file of so many bytes takes once it is decoded.
func checkJSON(text []byte, fileSize int) error {
	values := bytes.Count(text, []byte(",")) + bytes.Count(text, []byte("[")) + 3*bytes.Count(text, []byte("{"))
	if limit := max(freeValues, fileSize/valueBytes); values > limit {
		return fmt.Errorf("its JSON is past the limit of %d values for a file of its size", limit)
	}
	if bytes.Count(text, []byte(`"trainable"`)) > maxLayers {
		return fmt.Errorf("it is past the limit of %d layers", maxLayers)
	}
	return nil
}

// parseJSON takes a document that has passed checkJSON.
func parseJSON(text []byte) (object, error) {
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
	return asObject(plain(root)), nil
}

// plain replaces Keras's wrappers of tuples and arrays by lists.
func plain(value any) any {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			value[i] = plain(item)
		}
	case map[string]any:
		if value["type"] == "ndarray" { // as Keras 2.2 writes a ReLU's settings
			return value["value"]
		}
		config := object(value).object("config")
		switch value["class_name"] {
		case "__tuple__", "TensorShape":
			if config != nil {
				return plain(config["value"])
			}
			return plain(value["items"])
		case "__numpy__", "__tensor__":
			return plain(config["value"])
		}
		for key, item := range value {
			value[key] = plain(item)
		}
	}
	return value
}
