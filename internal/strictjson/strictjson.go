package strictjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
)

// Unmarshal is [json.Unmarshal], but refuses a key that v has no field for. It
// allows a byte order mark, and its errors name the line or the key.
func Unmarshal(text []byte, v any) error {
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(v)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		before := text[:min(int(syntax.Offset), len(text))]
		return fmt.Errorf("line %d: %w", 1+bytes.Count(before, []byte("\n")), err)
	}
	if value, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%q takes a value of type %v, got %s", value.Field, value.Type, value.Value)
	}
	return err
}
