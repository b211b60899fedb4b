package main

import (
	"bytes"
	"fmt"
	"log"
	"reflect"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/convert/kmodel"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
)

// k210Row trains for an epoch on the k210 target, and runs the kmodel beside the
// engine. It fails if a point is lost, or if any logit differs.
func (t task) k210Row(name string) {
	q := must(layers.Quantize(t.model, quantizers.Config{Target: "k210"}))
	t.Epochs = 1
	must(train.Fit(ctx, q, t.set, t.Options))
	frozen := convert.WithoutSoftmax(must(convert.Freeze(q)))
	var file bytes.Buffer
	must(0, kmodel.Write(&file, frozen))

	samples := train.Sample(t.set.Test, 1000) // the emulator is slow
	inputs := must(train.InputCodes(ctx, frozen, samples))
	logits := func(m *integer.Model) any { return must(must(integer.NewEngine(m)).Run(inputs...))[0].Data() }
	same := reflect.DeepEqual(logits(must(kmodel.Read(file.Bytes()))), logits(frozen))
	float, trained := t.score(t.model), t.score(q)
	fmt.Printf("| %s | %.2f | %.2f | %v, on %d images |\n", name, float, trained, same, samples.Len())
	if !same || trained <= float-1 {
		log.Fatalf("%s: want the engine's integers, and less than a point lost", name)
	}
}
