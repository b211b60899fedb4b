package tflite_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/oracle/lite"
	"github.com/go-qat/qat/quantizers"
)

func TestEthosNetworks(t *testing.T) {
	models := slices.Concat(random("ethos-u"), awkward("ethos-u")[:*networks])
	exact(t, models, lite.Micro)

	// These stay on the CPU: a large average with padding, a dilated window with a long stride, and a table of int16.
	models = slices.DeleteFunc(models, func(m *integer.Model) bool {
		return slices.ContainsFunc(m.Layers, func(l *integer.Layer) bool {
			switch op := l.Op.(type) {
			case *integer.AveragePool:
				return op.Pad != [2][2]int{} && (slices.Max(op.Stride[:]) > 3 || slices.Max(op.Size[:]) > 8)
			case *integer.Conv:
				return slices.Max(op.Stride[:]) > 3 && slices.Max(op.Dilation[:]) > 1
			}
			return is[*integer.Table](l) && l.Output.Type == integer.Int16
		})
	})
	var files [][]byte
	for _, m := range models {
		files = append(files, written(t, m, tflite.Options{}))
		broken := must(tflite.BrokenRules(files[len(files)-1], true))
		if broken != nil {
			t.Errorf("%s has %q", m.Name, broken)
		}
	}
	for i, left := range lite.OnCPU(t, files...) {
		if left != "" {
			t.Errorf("%s: Vela: %s", models[i].Name, left)
		}
	}
}

func TestActivationsAsRamps(t *testing.T) {
	sigmoid := func(v float64) float64 { return 1 / (1 + math.Exp(-v)) }
	var models []*integer.Model
	for name, f := range map[string]func(float64) float64{
		"leaky_relu":   func(v float64) float64 { return max(v, 0.1*v) },
		"swish":        func(v float64) float64 { return v * sigmoid(v) },
		"gelu":         func(v float64) float64 { return v * (1 + math.Erf(v/math.Sqrt2)) / 2 },
		"hard_sigmoid": func(v float64) float64 { return min(max(v+3, 0), 6) },
		"constant":     func(float64) float64 { return 1 },
	} {
		m := table(quantizers.Format{Scale: 0.026, Zero: -100, Min: -128, Max: 127}, f)
		m.Name, m.Target, models = name, "ethos-u", append(models, m)
		file := written(t, m, tflite.Options{})
		got := operatorsOf(file)
		if strings.Count(got, "CONV_2D") != 2 {
			t.Errorf("%s: got %s, want two convolutions", name, got)
		}
		t.Logf("%s: %d bytes", name, len(file))
		readsBack(t, m, true)
	}
	exact(t, models, lite.Micro)
}
