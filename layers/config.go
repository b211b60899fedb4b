package layers

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// A setting is a tagged field of a layer.
type setting struct {
	key                 string
	field               reflect.Value
	blank               bool   // the field is named _, so the key is read and dropped
	not, omitZero, rest bool   // the options of the tag, as [Register] describes them
	byDefault, only     string // JSON
}

func (s setting) isNumber() bool { return s.field.Type() == reflect.TypeFor[Number]() }

// settings returns a layer's tagged fields, and those of the structs that it embeds.
func settings(l Layer) []setting {
	var all []setting
	v := reflect.ValueOf(l).Elem()
	var collect func(v reflect.Value)
	collect = func(v reflect.Value) {
		for f, field := range v.Fields() {
			tag, ok := f.Tag.Lookup("keras")
			if !ok {
				if f.Anonymous && field.Kind() == reflect.Struct {
					collect(field)
				}
				continue
			}
			key, option, _ := strings.Cut(tag, ",")
			s := setting{key: key, field: field, blank: !f.IsExported()}
			switch option, value, _ := strings.Cut(option, "="); option {
			case "not":
				s.not = true
			case "omitzero":
				s.omitZero = true
			case "rest":
				s.rest = true
			case "default":
				s.byDefault = value
			case "only":
				s.only = value
			}
			all = append(all, s)
		}
	}
	collect(v)
	return all
}

// parse reads a value in a tag, where a string needs no quotes.
func parse(text string) (value any) {
	if json.Unmarshal([]byte(text), &value) != nil {
		return text
	}
	return value
}

// applyDefaults replaces each zero value by the default that it stands for, and
// makes each [Number] a float64.
func applyDefaults(l Layer) error {
	for _, s := range settings(l) {
		if s.byDefault != "" && s.field.IsZero() {
			if err := assign(s.field, parse(s.byDefault)); err != nil {
				return fmt.Errorf("default of %s: %w", s.key, err)
			}
		}
		if s.isNumber() && !s.field.IsNil() {
			value, err := floatOf(s.field.Interface())
			if err != nil {
				return fmt.Errorf("%s: %w", s.key, err)
			}
			s.field.Set(reflect.ValueOf(value))
		}
	}
	return nil
}

// Config returns a layer's Keras config. The values are ready for
// [json.Marshal], except that a layer inside it stays a [Layer].
func Config(l Layer) map[string]any {
	config := map[string]any{}
	for _, s := range settings(l) {
		switch {
		case s.blank || s.omitZero && s.field.IsZero():
		case s.rest:
			maps.Copy(config, s.field.Interface().(map[string]any))
		case s.not:
			config[s.key] = !s.field.Bool()
		case s.byDefault != "" && s.field.IsZero():
			config[s.key] = parse(s.byDefault)
		default:
			config[s.key] = s.value()
		}
	}
	return config
}

// value returns the field's value, with a number of any type as the float64 that it stands for.
func (s setting) value() any {
	value := s.field.Interface()
	number, err := floatOf(value)
	if err == nil && (s.isNumber() || value == Zero) {
		return number
	}
	return value
}

// Configure sets a layer's fields from a Keras config, as [json.Unmarshal]
// gives it. A key that the layer does not know is an error unless it is null.
func Configure(l Layer, config map[string]any) error {
	known := settings(l)
	for _, key := range slices.Sorted(maps.Keys(config)) {
		value := config[key]
		if value == nil {
			continue
		}
		i := slices.IndexFunc(known, func(s setting) bool { return s.key == key })
		last := known[len(known)-1]
		if i < 0 && last.rest {
			if last.field.IsNil() {
				last.field.Set(reflect.ValueOf(map[string]any{}))
			}
			last.field.SetMapIndex(reflect.ValueOf(key), reflect.ValueOf(value))
			continue
		}
		if i < 0 {
			return fmt.Errorf("the setting %s = %s is not supported", key, brief(value))
		}
		if err := known[i].set(value); err != nil {
			return fmt.Errorf("%s = %s: %w", key, brief(value), err)
		}
	}
	return nil
}

func (s setting) set(value any) error {
	if s.blank {
		if s.only != "" && !reflect.DeepEqual(value, parse(s.only)) {
			return fmt.Errorf("only %s is supported", s.only)
		}
		return nil
	}
	if s.isNumber() {
		var number float64
		err := assign(reflect.ValueOf(&number).Elem(), value)
		s.field.Set(reflect.ValueOf(number))
		return err
	}
	if err := assign(s.field, value); err != nil {
		return err
	}
	switch {
	case s.not:
		s.field.SetBool(!s.field.Bool())
	case s.byDefault == "" || !s.field.IsZero():
	case s.field.CanFloat():
		s.field.SetFloat(Zero)
	case s.field.CanInt():
		return errors.New("0 is not supported")
	}
	return nil
}

// assign stores a JSON value as loosely as Python reads it: a number may be a
// bool, and one item the same as a list of one.
func assign(field reflect.Value, value any) error {
	if l, ok := value.(Layer); ok && reflect.TypeOf(l).AssignableTo(field.Type()) {
		field.Set(reflect.ValueOf(l))
		return nil
	}
	list, isList := value.([]any)
	_, custom := field.Addr().Interface().(json.Unmarshaler)
	switch number, isNumber := value.(float64); {
	case custom:
	case field.Kind() == reflect.Bool && isNumber:
		value = number != 0
	case field.Kind() == reflect.Slice && !isList:
		value = []any{value}
	case (field.CanInt() || field.CanFloat()) && len(list) == 1:
		value = list[0]
	}
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	err = json.Unmarshal(text, field.Addr().Interface())
	if _, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("want a value of type %s", field.Type())
	}
	return err
}

// brief prints a value for an error message.
func brief(value any) string {
	text, _ := json.Marshal(value) // empty if it is not JSON
	return fmt.Sprintf("%.80s", text)
}
