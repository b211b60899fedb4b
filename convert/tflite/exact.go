package tflite

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
)

// The runtimes that [Exactness] can name.
const (
	Micro         = "TFLite Micro"
	CMSISNN       = "CMSIS-NN"
	ESPNN         = "ESP-NN in C"
	Micro2024     = "TFLite Micro of September 2024"
	Arduino       = "the Arduino library"
	LiteRT        = "LiteRT (default and reference kernels)"
	LiteReference = "LiteRT (reference kernels)"
)

var runtimeNames = []struct {
	kernels
	name string
}{
	{microReference, Micro}, {cmsisNN, CMSISNN}, {espNN, ESPNN}, {micro2024, Micro2024}, {arduino, Arduino},
	{everyLite, LiteRT}, {liteReference, LiteReference}, {liteDefault, "LiteRT's default kernels"},
}

func (k kernels) names() (names []string) {
	for _, r := range runtimeNames {
		if k&r.kernels == r.kernels {
			names, k = append(names, r.name), k&^r.kernels
		}
	}
	return names
}

// Exactness returns the runtimes on which the file that [Write] makes of m gives
// the engine's integers, and a sentence for each reason that others do not.
func Exactness(m *integer.Model) (runtimes, exceptions []string, err error) {
	var file bytes.Buffer
	if err := Write(&file, m, Options{}); err != nil {
		return nil, nil, err
	}
	broken, err := brokenRules(file.Bytes())
	if err != nil {
		return nil, nil, err
	}
	exact := everyMicro
	if m.Target == portableTarget {
		exact |= everyLite
	}
	for _, r := range broken {
		switch lost := exact & r.fails; {
		case r.form == packedForm:
			exceptions = append(exceptions, "Vela crashes on packed weights, so an Ethos-U needs the target "+npuTarget)
		case lost == 0:
		case r.form == softmaxForm:
			layers := strings.Trim(fmt.Sprintf("%q", Inexact(m)), "[]")
			exceptions = append(exceptions,
				"LiteRT's default kernels can differ by one code in a softmax, here in "+layers)
		default:
			exceptions = append(exceptions, fmt.Sprintf("not on %s, for %s", strings.Join(lost.names(), " or "), r.form))
		}
		exact &^= r.fails
	}
	return exact.names(), exceptions, nil
}

// brokenRules returns the rules whose forms are in a file that [Write] made.
func brokenRules(file []byte) (broken []rule, err error) {
	g, err := dataflow.Load(file)
	if err != nil {
		return nil, err
	}
	f := newForms(g, &reader{budget: math.MaxInt})
	_, guarded := f.softmaxes()
	var nodes []node
	for _, n := range g.Nodes {
		nodes = append(nodes, node{n, n.Inputs[0], n.Outputs[0], f.maker(n.Inputs[0], schema.Pad) != nil, guarded[n]})
	}
	for _, r := range rules {
		if slices.ContainsFunc(nodes, r.is) {
			broken = append(broken, r)
		}
	}
	return broken, nil
}

// Inexact returns the names of the layers that LiteRT's default kernels can compute
// one code off, though they agree with the engine on the model's others. These are
// the softmaxes of int8, which its reference kernels compute exactly.
func Inexact(m *integer.Model) (layers []string) {
	for _, l := range m.Layers {
		if _, ok := l.Op.(*integer.Softmax); ok && !slices.Contains(layers, l.Name) {
			layers = append(layers, l.Name)
		}
	}
	return layers
}
