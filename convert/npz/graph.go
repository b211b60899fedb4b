package npz

import (
	"encoding/json"
	"fmt"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

const (
	// A file has the lowest version that can hold it.
	plainVersion  = 1
	copiesVersion = 2
	stateVersion  = 3

	versionArray = "qat_version"
	graphArray   = "graph"

	// Room for some 10,000 layers.
	maxGraphBytes  = 8 << 20
	maxGraphValues = 300_000
)

// ops makes each op by its name in a file. An op's exported fields are saved
// under their own names, so renaming one changes the format.
var ops = map[string]func() integer.Op{
	"add":          newOp[integer.Add],
	"average_pool": newOp[integer.AveragePool],
	"concat":       newOp[integer.Concat],
	"conv":         newOp[integer.Conv],
	"dense":        newOp[integer.Dense],
	"extremum":     newOp[integer.Extremum],
	"lookup":       newOp[integer.Lookup],
	"mat_mul":      newOp[integer.MatMul],
	"max_pool":     newOp[integer.MaxPool],
	"mul":          newOp[integer.Mul],
	"pad":          newOp[integer.Pad],
	"recurrent":    newOp[integer.Recurrent],
	"requantize":   newOp[integer.Requantize],
	"reshape":      newOp[integer.Reshape],
	"softmax":      newOp[integer.Softmax],
	"softmax16":    newOp[integer.Softmax16],
	"spectrogram":  newOp[integer.Spectrogram],
	"standardize":  newOp[integer.Standardize],
	"table":        newOp[integer.Table],
	"take":         newOp[integer.Take],
	"transpose":    newOp[integer.Transpose],
}

func newOp[T any]() integer.Op { return any(new(T)).(integer.Op) }

// A graph is a model as JSON, in which tensors go by their index.
type graph struct {
	Name    string         `json:"name"`
	Target  string         `json:"target"`
	Inputs  []int          `json:"inputs"`
	Outputs []int          `json:"outputs"`
	Tensors []tensorRecord `json:"tensors"`
	Layers  []layerRecord  `json:"layers"`
	States  []stateRecord  `json:"states,omitempty"`
	Compact bool           `json:"compact,omitempty"`
	Small   bool           `json:"small,omitempty"`
	Losses  string         `json:"losses,omitempty"`

	InputScaling quantizers.InputScaling `json:"input_scaling,omitzero"`
	// Copies names the stored array that each absent one equals.
	Copies map[string]string `json:"copies,omitempty"`
}

type tensorRecord struct {
	Name  string  `json:"name"`
	Shape []int   `json:"shape"`
	Type  string  `json:"type"`
	Scale float32 `json:"scale"`
	Zero  int32   `json:"zero"`
	Min   int32   `json:"min"`
	Max   int32   `json:"max"`

	Scales   []float32 `json:"scales,omitempty"`
	Clipped  bool      `json:"clipped,omitempty"`
	Unsigned bool      `json:"unsigned,omitempty"`
}

// A stateRecord's initial codes, if it has any, are in an array.
type stateRecord struct {
	Input  int `json:"input"`
	Output int `json:"output"`
}

type layerRecord struct {
	Name   string                     `json:"name"`
	Op     string                     `json:"op"`
	Inputs []int                      `json:"inputs"`
	Output int                        `json:"output"`
	Fields map[string]json.RawMessage `json:"fields"`
}

func constantArray(tensor int) string { return fmt.Sprint("tensors/", tensor) }
func initialArray(state int) string   { return fmt.Sprint("states/", state) }
func arrayPrefix(layer int) string    { return fmt.Sprint("layers/", layer, "/") }
