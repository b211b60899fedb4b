package train_test

import (
	"testing"

	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/internal/toy"
)

// Gorgonia's machine allocates a list of operands for each node. Nothing else may.
func TestAStepAllocatesNoTensors(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector, which runs the short tests, allocates")
	}
	for _, name := range []string{
		"mlperf-tiny/resnet8.h5", "keras/mini_xception.h5", "keras/har_conv1d.h5", "keras/denoise_autoencoder.h5",
		"keras/traffic_gru.h5", "keras/ecg_transformer.keras", "keras/ncf_embedding.keras",
	} {
		float := ok(keras.Load(oracle.Corpus(t, name)))
		for _, m := range []*layers.Model{ok(layers.Quantize(float, quantizers.Config{WeightBits: 4})), float} {
			bytes := toy.BytesPerStep(t, ok(train.Stepper(t.Context(), m, 4)))
			if bytes > uint64(toy.BytesPerBlock*len(plans.Of(m).Blocks)) {
				t.Errorf("%s, quantized %t: a step allocates %d bytes", name, m != float, bytes)
			}
		}
	}
}
