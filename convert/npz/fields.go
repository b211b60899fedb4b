package npz

import (
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/npy"
)

// A field is a value, perhaps deep inside a struct, that is not itself a struct.
type field struct {
	name  string // as in "out.multiplier"
	index []int
	typ   reflect.Type
	// optional says that the file leaves the field out where it is zero.
	optional bool
}

var wordStart = regexp.MustCompile(`(.)([A-Z])`)

// fields lists the fields of t, with names that continue the given one.
func fields(name string, t reflect.Type) (list []field) {
	if t.Kind() != reflect.Struct {
		return []field{{name: name, typ: t}}
	}
	for _, member := range reflect.VisibleFields(t) {
		if member.Anonymous || !member.IsExported() {
			continue
		}
		own := strings.ToLower(wordStart.ReplaceAllString(member.Name, "${1}_$2"))
		for _, f := range fields(strings.TrimPrefix(name+"."+own, "."), member.Type) {
			f.index = slices.Concat(member.Index, f.index)
			f.optional = f.optional || member.Tag.Get("npz") == "optional"
			list = append(list, f)
		}
	}
	return list
}

func (f field) of(v reflect.Value) reflect.Value {
	if f.index == nil {
		return v
	}
	return v.FieldByIndex(f.index)
}

// columns returns the arrays that hold f: one for a list of sized numbers, and
// one for each field of a list of structs. Any other field goes in the graph.
func (f field) columns() []field {
	kind := f.typ.Kind()
	if kind == reflect.Slice || kind == reflect.Array {
		kind = f.typ.Elem().Kind()
		if kind == reflect.Struct || kind != reflect.Int && arrayTypes[kind] != nil {
			return fields(f.name, f.typ.Elem())
		}
	}
	return nil
}

var arrayTypes = map[reflect.Kind]reflect.Type{
	reflect.Uint8:   reflect.TypeFor[[]uint8](),
	reflect.Int8:    reflect.TypeFor[[]int8](),
	reflect.Int16:   reflect.TypeFor[[]int16](),
	reflect.Int32:   reflect.TypeFor[[]int32](),
	reflect.Int64:   reflect.TypeFor[[]int64](),
	reflect.Int:     reflect.TypeFor[[]int64](),
	reflect.Float32: reflect.TypeFor[[]float32](),
}

// gather returns the column f of a list.
func (f field) gather(list reflect.Value) npy.Array {
	n := list.Len()
	data := reflect.MakeSlice(arrayTypes[f.typ.Kind()], n, n)
	if list.Type().Elem() == data.Type().Elem() {
		reflect.Copy(data, list)
	} else {
		for i := range n {
			data.Index(i).Set(f.of(list.Index(i)).Convert(data.Type().Elem()))
		}
	}
	return npy.Array{Shape: []int{n}, Data: data.Interface()}
}

// scatter sets the column f of a list. The first column gives a slice its length.
func (f field) scatter(list reflect.Value, a npy.Array, first bool) error {
	want := arrayTypes[f.typ.Kind()]
	if reflect.TypeOf(a.Data) != want {
		return fmt.Errorf("want %v, got %T", want, a.Data)
	}
	data := reflect.ValueOf(a.Data)
	n := data.Len()
	if first && n > 0 && list.Kind() == reflect.Slice {
		if f.index != nil && n > maxRecords {
			return fmt.Errorf("want at most %d values, got %d", maxRecords, n)
		}
		list.Set(reflect.MakeSlice(list.Type(), n, n))
	}
	switch {
	case n != list.Len():
		return fmt.Errorf("want %d values, got %d", list.Len(), n)
	case list.Type().Elem() == data.Type().Elem():
		reflect.Copy(list, data)
	default:
		for i := range n {
			f.of(list.Index(i)).Set(data.Index(i).Convert(f.typ))
		}
	}
	return nil
}

// maxRecords bounds a list of structs, such as a layer's output channels.
const maxRecords = 1 << 21

// saveOp adds the lists of an op to arrays, and returns its other fields.
func saveOp(op integer.Op, prefix string, arrays map[string]npy.Array) (record map[string]json.RawMessage, err error) {
	v, record := reflect.ValueOf(op).Elem(), map[string]json.RawMessage{}
	for _, f := range fields("", v.Type()) {
		columns := f.columns()
		for _, column := range columns {
			arrays[prefix+column.name] = column.gather(f.of(v))
		}
		if columns == nil && (!f.optional || !f.of(v).IsZero()) {
			if record[f.name], err = json.Marshal(f.of(v).Interface()); err != nil {
				return nil, err
			}
		}
	}
	return record, nil
}

// loadOp is the inverse of saveOp. It consumes the record.
func loadOp(op integer.Op, record map[string]json.RawMessage, prefix string, arrays map[string]npy.Array) error {
	v := reflect.ValueOf(op).Elem()
	for _, f := range fields("", v.Type()) {
		columns := f.columns()
		for i, column := range columns {
			if err := column.scatter(f.of(v), arrays[prefix+column.name], i == 0); err != nil {
				return fmt.Errorf("array %q: %w", prefix+column.name, err)
			}
		}
		if columns != nil || f.optional && record[f.name] == nil {
			continue
		}
		if record[f.name] == nil {
			return fmt.Errorf("field %q is missing", f.name)
		}
		if err := json.Unmarshal(record[f.name], f.of(v).Addr().Interface()); err != nil {
			return fmt.Errorf("field %q: %w", f.name, err)
		}
		delete(record, f.name)
	}
	for name := range record {
		return fmt.Errorf("unknown field %q", name)
	}
	return nil
}
