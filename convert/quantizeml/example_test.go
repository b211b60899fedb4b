package quantizeml_test

import (
	"context"
	"fmt"

	"github.com/go-qat/qat/convert/quantizeml"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
)

func ExampleAkida() {
	conv := layers.Named("wide", &layers.Conv2D{Filters: 4, KernelSize: []int{1, 3}})
	model := must(layers.Sequential(layers.Input(8, 8, 3), conv))
	frozen := must(train.Rehearse(context.Background(), model, quantizers.Config{Target: "fixedpoint"}))
	fmt.Println(quantizeml.Akida(frozen))
	// Output: [layer "wide": Akida has no kernel of [1 3] with strides [1 1] and dilation [1 1]]
}
