package train_test

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
	"github.com/go-qat/qat/train/internal/toy"
)

func TestExportFitsItsBudgetOnACortexM4(t *testing.T) {
	m, set := fashion(t, nil)
	for _, flash := range []int{19 << 10, 24 << 10} {
		q := ok(layers.Quantize(m, ok(train.Budget{Flash: flash}.Choose(t.Context(), m, quantizers.Config{}, set.Train))))
		ok(train.Fit(t.Context(), q, &data.Set{Train: set.Test}, train.Options{}))
		stem := filepath.Join(t.TempDir(), "model")
		toy.Check(t, convert.Export(ok(convert.Freeze(q)), stem+".c"))
		oracle.Run(t, "arm-none-eabi-gcc", "-O2", "-mcpu=cortex-m4", "-mthumb", "-c", stem+".c", "-o", stem+".o")
		// The first figure of the second line is code and constants.
		used := ok(strconv.Atoi(strings.Fields(strings.Split(string(oracle.Run(t, "arm-none-eabi-size", stem+".o")), "\n")[1])[0]))
		if used > flash || used < flash*4/5 {
			t.Errorf("a budget of %d gives %d bytes", flash, used)
		}
	}
}

func TestResNetFitsHalfItsRAM(t *testing.T) {
	m, set := ok(keras.Load(oracle.Corpus(t, "mlperf-tiny/resnet8.h5"))), ok(data.Open(oracle.Corpus(t, "data/cifar10.npz")))
	for ram, narrowest := range map[int]int{40 << 10: 8, 24 << 10: 4} {
		q := ok(layers.Quantize(m, ok(train.Budget{RAM: ram}.Choose(t.Context(), m, quantizers.Config{}, set.Train))))
		toy.Check(t, train.Calibrate(t.Context(), q, train.Sample(set.Train, 64)))
		frozen, bits := ok(convert.Freeze(q)), 8
		for _, l := range frozen.Layers {
			bits = min(bits, l.Output.Bits())
		}
		if used := csource.RAM(frozen); used > ram || bits != narrowest {
			t.Errorf("a budget of %d gives %d bytes, with tensors of %d bits", ram, used, bits)
		}
	}
}

func TestImpossibleBudgetNamesTheLeast(t *testing.T) {
	m, set := fashion(t, nil)
	for _, budget := range []func(int) train.Budget{
		func(n int) train.Budget { return train.Budget{Flash: n} },
		func(n int) train.Budget { return train.Budget{RAM: n} },
	} {
		choose := func(n int) error {
			_, err := budget(n).Choose(t.Context(), m, quantizers.Config{}, set.Train)
			return err
		}
		err := choose(1000)
		if err == nil {
			t.Fatalf("%+v was accepted", budget(1000))
		}
		if least := ok(strconv.Atoi(strings.Fields(err.Error())[3])); choose(least) != nil || choose(least-1) == nil {
			t.Errorf("%v: but that is not the least", err)
		}
	}
}

func TestCalibrationAloneKeepsThreeBitWeights(t *testing.T) {
	m, set := fashion(t, &quantizers.Config{WeightBits: 3})
	toy.Check(t, train.Calibrate(t.Context(), m, set.Train))
	if got := accuracy(t, m, set); got < 0.88 {
		t.Errorf("accuracy %v, from 0.897 in float", got)
	}
}
