package report_test

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/report"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

func ExampleNew() {
	ctx := context.Background()
	model, err := keras.Load("../testdata/fashion.keras")
	if err != nil {
		log.Fatal(err)
	}
	set, err := data.Open("../testdata/fashion.npz")
	if err != nil {
		log.Fatal(err)
	}
	last := model.OutputNames()[0]
	widths := map[string]quantizers.LayerConfig{last: {WeightBits: 2}}
	q, err := layers.Quantize(model, quantizers.Config{Layers: widths})
	if err != nil {
		log.Fatal(err)
	}
	if err := train.Calibrate(ctx, q, set.Train); err != nil {
		log.Fatal(err)
	}

	r, err := report.New(ctx, q, set.Test, report.Options{Float: model, Samples: 64})
	if err != nil {
		log.Fatal(err)
	}
	worst := slices.MaxFunc(r.Layers, func(a, b *report.Layer) int { return cmp.Compare(a.Alone, b.Alone) })
	fmt.Printf("most error enters at the %s layer with %d-bit weights\n", worst.Op, worst.WeightBits)
	// Output: most error enters at the Dense layer with 2-bit weights
}
