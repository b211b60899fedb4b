package budget_test

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-qat/qat/budget"
	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

func ok[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func load(t *testing.T, modelPath, dataPath string) (*layers.Model, *data.Set) {
	set := ok(data.Open(dataPath))
	t.Cleanup(func() { ok(0, set.Close()) })
	return ok(keras.Load(modelPath)), set
}

func fashion(t *testing.T) (*layers.Model, *data.Set) {
	return load(t, oracle.Root("testdata", "fashion.keras"), oracle.Root("testdata", "fashion.npz"))
}

func TestExportFitsItsBudgetOnACortexM4(t *testing.T) {
	m, set := fashion(t)
	for _, flash := range []int{19 << 10, 24 << 10} {
		config := ok(budget.Limits{Flash: flash}.Choose(t.Context(), m, quantizers.Config{}, set.Train))
		q := ok(layers.Quantize(m, config))
		ok(train.Fit(t.Context(), q, &data.Set{Train: set.Test}, train.Options{}))
		stem := filepath.Join(t.TempDir(), "model")
		ok(0, convert.Export(ok(convert.Freeze(q)), stem+".c"))
		oracle.Run(t, "arm-none-eabi-gcc", "-O2", "-mcpu=cortex-m4", "-mthumb", "-c", stem+".c", "-o", stem+".o")
		// The first figure of the second line is code and constants.
		lines := strings.Split(string(oracle.Run(t, "arm-none-eabi-size", stem+".o")), "\n")
		used := ok(strconv.Atoi(strings.Fields(lines[1])[0]))
		if used > flash || used < flash*4/5 {
			t.Errorf("a budget of %d gives %d bytes", flash, used)
		}
	}
}

func TestResNetFitsHalfItsRAM(t *testing.T) {
	m, set := load(t, oracle.Corpus(t, "mlperf-tiny/resnet8.h5"), oracle.Corpus(t, "data/cifar10.npz"))
	const ram = 24 << 10
	config := ok(budget.Limits{RAM: ram}.Choose(t.Context(), m, quantizers.Config{}, set.Train))
	frozen := ok(train.Rehearse(t.Context(), m, config))
	narrowed := slices.ContainsFunc(frozen.Layers, func(l *integer.Layer) bool { return l.Output.Bits() < 8 })
	if csource.RAM(frozen) > ram || narrowed {
		t.Errorf("a budget of %d gives %d bytes with %+v, want no narrower tensor", ram, csource.RAM(frozen), config)
	}
}

func TestImpossibleBudgetNamesTheLeast(t *testing.T) {
	m, set := fashion(t)
	for _, limits := range []func(int) budget.Limits{
		func(n int) budget.Limits { return budget.Limits{Flash: n} },
		func(n int) budget.Limits { return budget.Limits{RAM: n} },
	} {
		choose := func(n int) error {
			_, err := limits(n).Choose(t.Context(), m, quantizers.Config{}, set.Train)
			return err
		}
		err := choose(1000)
		if err == nil {
			t.Fatalf("%+v was accepted", limits(1000))
		}
		least := ok(strconv.Atoi(strings.Fields(err.Error())[3]))
		if choose(least) != nil || choose(least-1) == nil {
			t.Errorf("%v: but that is not the least", err)
		}
	}
}
