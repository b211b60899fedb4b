// Command accuracy prints the tables of docs/accuracy.md: the test accuracy of
// integer models, trained with the default settings.
//
//	go run ./bench/accuracy
//
// It needs ../shared/corpus and Debian's dataset-fashion-mnist, and takes about
// 25 minutes on two cores; -tasks and -seeds pick less.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-qat/qat/budget"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

var (
	corpus  = flag.String("corpus", "../shared/corpus", "the folder of models and data")
	fashion = flag.String("fashion", "/usr/share/datasets/fashion-mnist", "the folder of Fashion-MNIST")
	tasks   = flag.String("tasks", "eight,low,budget,others", "the tables to print")
	seeds   = flag.Int("seeds", 3, "the number of runs that each figure is the mean of")
	ctx     = context.Background()
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

// A task is a trained float model with its data.
type task struct {
	model *layers.Model
	set   *data.Set
	train.Options
}

func load(model, set string) task {
	m := must(keras.Load(filepath.Join(*corpus, model)))
	return task{m, must(data.Open(filepath.Join(*corpus, set))), train.Options{Epochs: 5}}
}

func (t task) score(m *layers.Model) float64 {
	return 100 * must(train.Evaluate(ctx, m, t.set.Test))["accuracy"]
}

// row prints the accuracy in float, after calibration alone, and after training.
func (t task) row(name string, c quantizers.Config) { t.rowOf(*seeds, name, c) }

func (t task) rowOf(seeds int, name string, c quantizers.Config) {
	calibrated := must(layers.Quantize(t.model, c))
	must(0, train.Calibrate(ctx, calibrated, t.set.Train))
	mean, each := 0.0, []string{}
	for seed := range seeds {
		q := must(layers.Quantize(t.model, c))
		t.Seed = uint64(seed)
		must(train.Fit(ctx, q, t.set, t.Options))
		score := t.score(q)
		mean, each = mean+score/float64(seeds), append(each, fmt.Sprintf("%.2f", score))
	}
	if seeds > 10 {
		slices.Sort(each)
		each = []string{"least " + each[0], "tenth " + each[seeds/10], "median " + each[seeds/2]}
	}
	fmt.Printf("| %s | %.2f | %.2f | %.2f | %s |\n",
		name, t.score(t.model), t.score(calibrated), mean, strings.Join(each, ", "))
}

func bits(n int) quantizers.Config { return quantizers.Config{WeightBits: n, ActivationBits: n} }

func main() {
	log.SetFlags(0)
	flag.Parse()
	resnet := load("mlperf-tiny/resnet8.h5", "data/cifar10.npz")
	resnet.Augment = data.Augmentation{Flip: true, Shift: true}
	for name := range strings.SplitSeq(*tasks, ",") {
		if name == "k210" { // the table of docs/k210.md
			fmt.Print("\n| Model | Float | K210 | The file's logits are the engine's |\n|---|--:|--:|---|\n")
			resnet.k210Row("ResNet-8, CIFAR-10")
			fromScratch(mobileNet(), must(data.Open(*fashion)), 5).k210Row("MobileNet, Fashion-MNIST")
			continue
		}
		fmt.Printf("\n| %s | Float | Calibrated | Trained | By seed |\n|---|--:|--:|--:|---|\n", name)
		switch name {
		case "eight":
			brief := task{resnet.model, resnet.set, train.Options{Epochs: 1}}
			for _, target := range []string{"portable", "fixedpoint", "micro"} {
				brief.row("8 bits, "+target, quantizers.Config{Target: target})
			}
		case "low":
			for _, n := range []int{4, 3, 2} {
				resnet.row(fmt.Sprint(n, " bits"), bits(n))
			}
			resnet.row("4 bits, micro", quantizers.Config{Target: "micro", WeightBits: 4, ActivationBits: 4})
			resnet.row("4 bits, 16-bit accumulators", quantizers.Config{
				WeightBits:      4,
				ActivationBits:  4,
				AccumulatorBits: 16,
			})
		case "budget":
			uniform := quantizers.Config{WeightBits: 3, Small: true}
			flash := must(budget.Footprint(ctx, resnet.model, uniform)).Flash
			many := max(*seeds, 8) // the two differ by less than seeds do
			resnet.rowOf(many, "3-bit weights", uniform)
			config := must(budget.Limits{Flash: flash}.Choose(ctx, resnet.model, quantizers.Config{}, resnet.set.Train))
			resnet.rowOf(many, fmt.Sprint("a budget of the same ", flash, " bytes"), config)
		case "others":
			digits := must(data.Open(filepath.Join(*corpus, "data/fsdd_mfcc.npz")))
			fromScratch(dscnn(), digits, 30).row("DS-CNN, spoken digits, 4 bits", bits(4))
			fromScratch(mobileNet(), must(data.Open(*fashion)), 5).row("MobileNet, Fashion-MNIST, 4 bits", bits(4))
			// Many of its test windows are alike and near a boundary, so a few seeds say little.
			activities := load("keras/har_conv1d.h5", "data/har_accel.npz")
			activities.rowOf(max(*seeds, 200), "Conv1D, activities, 4 bits", bits(4))
		default:
			log.Fatalf("unknown task %q", name)
		}
	}
}
