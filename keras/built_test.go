package keras_test

import (
	"path/filepath"
	"testing"

	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
)

// branches is the model of testdata/branches.py. Its weights all have one shape,
// and Keras numbers its layers in another order than they are made in.
func branches(t *testing.T, seed uint64) *layers.Model {
	conv := func() layers.Layer { return &layers.Conv2D{Filters: 2, KernelSize: []int{1}, Activation: "tanh"} }
	fork := func(x layers.Tensor) layers.Tensor {
		return layers.Call(&layers.Subtract{}, layers.Call(conv(), x), layers.Chain(x, conv(), conv()))
	}
	inner, x := layers.Input(3, 3, 2), layers.Input(3, 3, 2)
	y := layers.Chain(fork(x),
		&layers.Network{Inputs: []*layers.InputLayer{inner}, Outputs: []layers.Tensor{fork(inner)}},
		// TensorFlow cannot run this one, so no case has it.
		&layers.Conv2DTranspose{
			Filters: 2, KernelSize: []int{4}, Strides: []int{2}, Padding: "same", OutputPadding: []int{0, 1},
		})
	network := &layers.Network{Inputs: []*layers.InputLayer{x}, Outputs: []layers.Tensor{y}}
	return must(layers.Build(network, layers.BuildOptions{Seed: seed}))(t)
}

func TestModelBuiltInGoTradesWeightsWithKeras(t *testing.T) {
	folder := t.TempDir()
	path := func(name string) string { return filepath.Join(folder, name) }
	ours := branches(t, 1)
	for _, name := range []string{"ours.weights.h5", "ours.keras", "ours.h5"} {
		check(t, keras.Save(ours, path(name)))
	}
	oracle.Python(t, oracle.Runtimes, "testdata/branches.py", folder)
	for _, extension := range []string{".weights.h5", ".keras", ".h5"} {
		t.Run(extension, func(t *testing.T) {
			matches(t, ours, path("ours"+extension+".npz"))
			m := branches(t, 2)
			check(t, keras.LoadWeights(m, path("theirs"+extension)))
			matches(t, m, path("theirs.npz"))
			check(t, keras.LoadWeights(m, path("ours"+extension)))
			if !sameWeights(m, ours) {
				t.Error("our own weights came back changed")
			}
		})
	}
}

// The first release kept the weights of branches(1) in the order of their making.
func TestWeightsOfFirstRelease(t *testing.T) {
	for _, name := range []string{"branches1.weights.h5", "branches1.h5"} {
		m := branches(t, 2)
		check(t, keras.LoadWeights(m, "testdata/"+name))
		if !sameWeights(m, branches(t, 1)) {
			t.Errorf("%s came back changed", name)
		}
	}
}
