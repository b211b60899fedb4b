package keras_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
)

// small returns a model with a convolution, a batch norm, a sum and a dense layer.
func small(t testing.TB) *layers.Model {
	x := layers.Input(4, 4, 2)
	y := layers.Chain(x, &layers.Conv2D{Filters: 2, KernelSize: []int{3}, Padding: "same"},
		&layers.BatchNormalization{}, &layers.ReLU{})
	y = layers.Chain(layers.Call(&layers.Add{Average: true}, x, y),
		&layers.Flatten{}, &layers.Dense{Units: 5}, &layers.Dense{Units: 3})
	return must(layers.Functional([]*layers.InputLayer{x}, y))(t)
}

func encoded(t testing.TB, m *layers.Model, extension string) []byte {
	var file bytes.Buffer
	check(t, keras.Write(&file, m, extension))
	return file.Bytes()
}

func file(t testing.TB, name string, data []byte) string {
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, data, 0o600))
	return path
}

// edited returns a compressed copy of an archive in which one member is changed.
func edited(t testing.TB, archive []byte, member string, change func(string) string) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, f := range must(zip.NewReader(bytes.NewReader(archive), int64(len(archive))))(t).File {
		text := string(must(io.ReadAll(must(f.Open())(t)))(t))
		if f.Name == member {
			text = change(text)
		}
		must(io.WriteString(must(w.Create(f.Name))(t), text))(t)
	}
	check(t, w.Close())
	return out.Bytes()
}

// replace returns a change of the first of each old text, which must be there.
func replace(t testing.TB, oldNew ...string) func(string) string {
	return func(text string) string {
		for i := 0; i < len(oldNew); i += 2 {
			if !strings.Contains(text, oldNew[i]) {
				t.Fatalf("no %s in %s", oldNew[i], text)
			}
			text = strings.Replace(text, oldNew[i], oldNew[i+1], 1)
		}
		return text
	}
}

// sequential returns the config of a model with these layers.
func sequential(shape string, entries ...string) string {
	input := entry("InputLayer", `"batch_shape":[null,`+shape+`]`)
	return entry("Sequential", `"layers":[`+input+","+strings.Join(entries, ",")+`]`)
}

func entry(class, settings string) string {
	return fmt.Sprintf(`{"class_name":%q,"config":{%s}}`, class, settings)
}

// doubling returns a small config whose innermost layer is called 2^depth times.
func doubling(depth int) string {
	inner := entry("ReLU", "")
	for id := 1; id <= depth; id++ {
		inner = fmt.Sprintf(`{"shared_object_id":%d,%s,{"shared_object_id":%d}`, id, inner[1:], id)
		inner = entry("Sequential", `"layers":[`+inner+`]`)
	}
	return sequential("2", inner)
}

func TestRefusals(t *testing.T) {
	m := small(t)
	archive := encoded(t, m, ".keras")
	quantized := encoded(t, must(layers.Quantize(m, quantizers.Config{}))(t), ".keras")
	config := func(oldNew ...string) []byte { return edited(t, archive, "config.json", replace(t, oldNew...)) }
	whole := func(text string) []byte {
		return edited(t, archive, "config.json", func(string) string { return text })
	}
	state := func(oldNew ...string) []byte { return edited(t, quantized, "quantization.json", replace(t, oldNew...)) }
	nest := entry("ReLU", "")
	for range 99 {
		nest = entry("Sequential", `"layers":[`+nest+`]`)
	}
	for name, c := range map[string]struct {
		data  []byte
		words []string
	}{
		"empty":        {nil, []string{"empty"}},
		"not Keras":    {[]byte("\x80\x04pickle"), []string{"want a .keras"}},
		"pointer":      {[]byte("version https://git-lfs.github.com/spec/v1"), []string{"git lfs pull"}},
		"weights only": {encoded(t, m, ".weights.h5"), []string{"only weights"}},
		"config only":  {[]byte(sequential("2", entry("ReLU", ""))), []string{"no weights", "m_weights.h5"}},
		"subclass":     {whole(entry("MyNet", "")), []string{"MyNet", "functional"}},
		"unknown classes": {
			whole(sequential("2", entry("Lambda", `"name":"f"`), entry("Dense", `"units":"x"`),
				entry("TimeDistributed", `"layer":`+entry("Fancy", `"name":"g"`)),
				entry("TFOpLambda", `"name":"h","function":"math.zeta"`))),
			[]string{`Lambda ("f")`, `Fancy ("g")`, `tf.math.zeta ("h")`, "layers.Register"},
		},
		"no operand": {
			whole(`{"class_name":"Functional","config":{"input_layers":[["x",0,0]],"output_layers":[["y",0,0]],"layers":[` +
				entry("InputLayer", `"name":"x","batch_shape":[null,2]`) +
				`,{"class_name":"TensorFlowOpLayer","name":"y","config":{"node_def":{"op":"Relu"}},` +
				`"inbound_nodes":[{"args":[]}]}]}}`),
			[]string{`"y"`},
		},
		"unknown key":        {config(`"units":5`, `"units":5,"lora_rank":2`), []string{`"dense"`, "lora_rank"}},
		"unknown false key":  {config(`"units":5`, `"units":5,"use_kernel":false`), []string{"use_kernel"}},
		"renorm":             {config(`"center":true`, `"center":true,"renorm":true`), []string{"renorm", "only false"}},
		"batch axis":         {config(`"axis":-1`, `"axis":0`), []string{"axis"}},
		"unknown activation": {config(`"linear"`, `"snake"`), []string{`"conv2d"`, "snake"}},
		"unknown argument":   {config(`"kwargs":{}`, `"kwargs":{"gain":2}`), []string{"gain"}},
		"int8 policy":        {config(`"units":5`, `"units":5,"dtype":"int8_from_float32"`), []string{"float model"}},
		"wrong type":         {config(`"units":5`, `"units":"five"`), []string{"units", "int"}},
		"wrong weights":      {config(`"units":3`, `"units":4`), []string{`"dense_1"`, "want shape [5 4], got [5 3]"}},
		"spare weights":      {config(`"use_bias":true`, `"use_bias":false`), []string{"no layer", "conv2d"}},
		"cycle":              {config(`history":["input_layer"`, `history":["re_lu"`), []string{"its own result"}},
		"dangling":           {config(`["conv2d",0,0]`, `["gone",0,0]`), []string{`"gone"`}},
		"no such result":     {config(`["conv2d",0,0]`, `["conv2d",0,7]`), []string{"result 7"}},
		"huge weight":        {config(`"units":5`, `"units":8000000`), []string{"larger than its stored weights"}},
		"huge input":         {config(`[null,4,4,2]`, `[null,100000,100000,2]`), []string{"elements"}},
		"huge constant":      {whole(sequential("200000000", entry("Rescaling", `"scale":2`))), []string{"limit"}},
		"huge repeat":        {whole(sequential("1", entry("RepeatVector", `"n":200000000`))), []string{"limit"}},
		"huge sequence": {
			whole(sequential("200000000,1", entry("TimeDistributed", `"layer":`+entry("Flatten", "")))), []string{"limit"},
		},
		"overflow":    {config(`n_rate":[1,1]`, `n_rate":[4611686018427387904,1]`), []string{"dilation_rate"}},
		"deep":        {whole(nest), []string{"nested"}},
		"exponential": {whole(doubling(25)), []string{"limit"}},
		"many values": {whole(`{"a":[` + strings.Repeat("{},", 1<<21) + `0]}`), []string{"limit"}},
		"bomb": {
			edited(t, archive, "model.weights.h5", func(string) string { return strings.Repeat("\x00", 40<<20) }),
			[]string{"expands"},
		},
		"newer format":   {state(`"format_version":1`, `"format_version":2,"new":1`), []string{"version 2", "newer"}},
		"negative step":  {state(`"step":0`, `"step":-1`), []string{"positive"}},
		"other bits":     {state(`"bits":8`, `"bits":7`), []string{"want 8 bits"}},
		"other tensor":   {state(`"flatten"]`, `"pool"]`), []string{"was saved with"}},
		"missing tensor": {state(`"dense":`, `"sparse":`), []string{`"dense" has no saved quantizer`}},
	} {
		t.Run(name, func(t *testing.T) {
			path := file(t, "m.keras", c.data)
			defer oracle.Frugal(t)()
			_, err := keras.Load(path)
			refused(t, err, append(c.words, path)...)
		})
	}
}

func TestTruncated(t *testing.T) {
	for _, extension := range []string{".keras", ".h5"} {
		data := encoded(t, small(t), extension)
		for n := 0; n < len(data); n += len(data) / 50 {
			if _, err := keras.Load(file(t, "m"+extension, data[:n])); err == nil {
				t.Errorf("loaded %d of the %d bytes of a %s file", n, len(data), extension)
			}
		}
	}
}

func TestInputShapes(t *testing.T) {
	openSizes := replace(t, `[null,4,4,2]`, `[null,null,null,2]`)
	path := file(t, "m.keras", edited(t, encoded(t, small(t), ".keras"), "config.json", openSizes))
	_, err := keras.Load(path)
	e, ok := errors.AsType[*keras.ShapeError](err)
	if !ok || fmt.Sprint(e.Shapes) != "[[0 0 2]]" || !errors.Is(err, layers.ErrUnknownShape) {
		t.Errorf("got %v, want a ShapeError", err)
	}
	_, err = keras.Load(path, keras.Options{InputShapes: [][]int{{4, 4, 3}}})
	refused(t, err, "want shape [0 0 2]")
	must(keras.Load(path, keras.Options{InputShapes: [][]int{{2, 8, 2}}}))(t)
}

// FuzzConfig loads configs with the weights of a real model. None may panic.
func FuzzConfig(f *testing.F) {
	m := small(f)
	weights := file(f, "m.weights.h5", encoded(f, m, ".weights.h5"))
	edited(f, encoded(f, m, ".keras"), "config.json", func(text string) string { f.Add(text); return text })
	for _, class := range layers.Classes() {
		for _, shape := range []string{"4", "4,2", "4,4,2"} {
			f.Add(sequential(shape, entry(class, "")))
		}
	}
	path := filepath.Join(f.TempDir(), "m.json")
	f.Fuzz(func(t *testing.T, config string) {
		defer oracle.Frugal(t)()
		check(t, os.WriteFile(path, []byte(config), 0o600))
		if m, err := keras.Load(path, keras.Options{Weights: weights}); err == nil {
			must(m.Clone())(t)
		}
	})
}
