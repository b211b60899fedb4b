package layers

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/go-qat/qat/internal/naming"
	"github.com/go-qat/qat/internal/shapes"
	"gonum.org/v1/gonum/mat"
)

// An Initializer is one of Keras's, by its class and config, such as
// {Class: "HeNormal"}. The zero value is the layer's default.
type Initializer struct {
	Class  string         `json:"class_name"`
	Config map[string]any `json:"config"`
}

var (
	ones          = Initializer{Class: "Ones"}
	glorotUniform = Initializer{Class: "GlorotUniform"}
)

// initializers holds the default config of each class.
var initializers = map[string]map[string]any{
	"Zeros":           {},
	"Ones":            {},
	"Constant":        {"value": 0.0},
	"RandomUniform":   {"minval": -0.05, "maxval": 0.05},
	"RandomNormal":    {"mean": 0.0, "stddev": 0.05},
	"TruncatedNormal": {"mean": 0.0, "stddev": 0.05},
	"VarianceScaling": {"scale": 1.0, "mode": "fan_in", "distribution": "truncated_normal"},
	"Orthogonal":      {"gain": 1.0},
	"Identity":        {"gain": 1.0},
	"GlorotUniform":   {}, "GlorotNormal": {},
	"HeUniform": {}, "HeNormal": {},
	"LecunUniform": {}, "LecunNormal": {},
}

// resolve returns the class as Keras 3 spells it with its whole config, or the
// zero value if there is no such class.
func (in Initializer) resolve() Initializer {
	name := strings.TrimSuffix(strings.ReplaceAll(in.Class, "_", ""), "Initializer")
	for class, defaults := range initializers {
		if !strings.EqualFold(class, name) {
			continue
		}
		config := maps.Clone(defaults)
		for key := range config {
			switch value := in.Config[key].(type) {
			case float64, string:
				config[key] = value
			case int:
				config[key] = float64(value)
			}
		}
		return Initializer{class, config}
	}
	return Initializer{}
}

// MarshalJSON implements [json.Marshaler].
func (in Initializer) MarshalJSON() ([]byte, error) {
	in = in.resolve()
	return marshalObject("keras.initializers", in.Class, in.Config)
}

// UnmarshalJSON implements [json.Unmarshaler]. A class that is not Keras's own
// becomes the default, since a file brings its weights.
func (in *Initializer) UnmarshalJSON(text []byte) error {
	class, config, err := unmarshalObject(text)
	*in = Initializer{class, config}.resolve()
	return err
}

func marshalObject(module, class string, config map[string]any) ([]byte, error) {
	if class == "" {
		return []byte("null"), nil
	}
	return json.Marshal(map[string]any{"module": module, "class_name": class, "config": config, "registered_name": nil})
}

// unmarshalObject reads a serialized Keras object, or just its name.
func unmarshalObject(text []byte) (class string, config map[string]any, err error) {
	if json.Unmarshal(text, &class) == nil {
		return class, nil, nil
	}
	var object struct {
		Class  string `json:"class_name"`
		Config any    `json:"config"`
	}
	err = json.Unmarshal(text, &object)
	config, _ = object.Config.(map[string]any)
	return object.Class, config, err
}

func (in Initializer) fill(data []float32, shape []int, random *rand.Rand) error {
	known := Initializer{cmp.Or(in.Class, "Zeros"), in.Config}.resolve()
	number := func(key string) float64 {
		n, _ := known.Config[key].(float64)
		return n
	}
	var draw func() float64
	switch family, kind, _ := strings.Cut(naming.SnakeCase(known.Class), "_"); known.Class {
	case "":
		return fmt.Errorf("unknown initializer %q", in.Class)
	case "Zeros", "Constant":
		draw = func() float64 { return number("value") }
	case "Ones":
		draw = func() float64 { return 1 }
	case "RandomUniform":
		draw = func() float64 { return number("minval") + random.Float64()*(number("maxval")-number("minval")) }
	case "RandomNormal":
		draw = func() float64 { return number("mean") + number("stddev")*random.NormFloat64() }
	case "TruncatedNormal":
		draw = func() float64 { return number("mean") + number("stddev")*truncatedNormal(random) }
	case "Orthogonal", "Identity":
		if len(shape) < 2 {
			return fmt.Errorf("%s wants a matrix, got shape %v", known.Class, shape)
		}
		fillMatrix(data, shape[len(shape)-1], known.Class == "Orthogonal", number("gain"), random)
		return nil
	case "VarianceScaling":
		draw = varianceScaling(shape, number("scale"), known.Config["mode"], known.Config["distribution"], random)
	default:
		mode := map[string]string{"glorot": "fan_avg"}[family]
		draw = varianceScaling(shape, max(map[string]float64{"he": 2}[family], 1), mode, kind, random)
	}
	for i := range data {
		data[i] = float32(draw())
	}
	return nil
}

func truncatedNormal(random *rand.Rand) float64 {
	for {
		x := random.NormFloat64()
		if math.Abs(x) <= 2 {
			return x
		}
	}
}

func varianceScaling(shape []int, scale float64, mode, distribution any, random *rand.Rand) func() float64 {
	size := float64(shapes.Size(shape))
	fanIn, fanOut := size, size
	n := len(shape)
	if n > 1 {
		fanIn, fanOut = size/float64(shape[n-1]), size/float64(shape[n-2])
	}
	switch mode {
	case "fan_out":
		fanIn = fanOut
	case "fan_avg":
		fanIn = (fanIn + fanOut) / 2
	}
	deviation := math.Sqrt(scale / fanIn)
	switch distribution {
	case "uniform":
		return func() float64 { return math.Sqrt(3) * deviation * (2*random.Float64() - 1) }
	case "untruncated_normal":
		return func() float64 { return deviation * random.NormFloat64() }
	}
	const truncatedDeviation = 0.87962566103423978
	return func() float64 { return deviation / truncatedDeviation * truncatedNormal(random) }
}

// fillMatrix writes gain times the identity, or a random orthogonal matrix.
func fillMatrix(data []float32, columns int, orthogonal bool, gain float64, random *rand.Rand) {
	rows := len(data) / columns
	if !orthogonal {
		for i := range min(rows, columns) {
			data[i*columns+i] = float32(gain)
		}
		return
	}
	noise := make([]float64, len(data))
	for i := range noise {
		noise[i] = random.NormFloat64()
	}
	var svd mat.SVD
	var u, v, q mat.Dense
	svd.Factorize(mat.NewDense(rows, columns, noise), mat.SVDThin)
	svd.UTo(&u)
	svd.VTo(&v)
	q.Mul(&u, v.T())
	for i := range data {
		data[i] = float32(gain * q.At(i/columns, i%columns))
	}
}
