package csource

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// ReviewMLI returns a sentence that names the layers which the ARC MLI kernels
// would run, and one for each reason that [MLIFallback] gives for the others.
func ReviewMLI(m *integer.Model) (sentences []string) {
	var reasons []string
	names := map[string][]string{} // by reason
	for _, l := range m.Layers {
		reason := MLIFallback(m, l)
		if reason != "" && names[reason] == nil {
			reasons = append(reasons, reason)
		}
		names[reason] = append(names[reason], strconv.Quote(l.Name))
	}
	taken := names[""]
	if taken != nil {
		sentences = append(sentences, "ARC MLI kernels take "+strings.Join(taken, ", "))
	}
	for _, reason := range reasons {
		sentences = append(sentences, "ARC MLI kernels leave out "+strings.Join(names[reason], ", ")+": "+reason)
	}
	return sentences
}

// MLIFallback says why the ARC MLI kernels of TFLite Micro would not run layer l
// of m, as it stands in a .tflite file, or returns "" if they would. It follows
// MLI 1.1, whose dense, convolution and pooling layers MLI 2.0 takes too.
func MLIFallback(m *integer.Model, l *integer.Layer) string {
	x, y := l.Inputs[0], l.Output
	var reason string
	switch op := l.Op.(type) {
	case *integer.Dense:
		switch {
		case op.PackedInt4(m.Target, x):
			reason = int4Reason
		case !oneScale(&op.Weights) || len(x.Shape) > 1: // it is written as a convolution
		case y.Min != math.MinInt8 || y.Max != math.MaxInt8:
			const text = "its activation limits the codes to %d..%d, and MLI 1.1 needs all of -128..127"
			reason = fmt.Sprintf(text, y.Min, y.Max)
		}
	case *integer.Conv:
		depthwise := op.Groups > 1 && op.Groups == x.Channels()
		switch {
		case op.PackedInt4(m.Target, x) && !depthwise:
			reason = int4Reason
		case op.Dilation != [2]int{1, 1}:
			reason = fmt.Sprintf("its dilation is %dx%d, and MLI needs 1", op.Dilation[0], op.Dilation[1])
		case depthwise && y.Channels() > op.Groups:
			reason = fmt.Sprintf("its depth multiplier is %d, and MLI 1.1 needs 1", y.Channels()/op.Groups)
		}
	case *integer.MaxPool, *integer.AveragePool:
		if y.Min > x.Min || y.Max < x.Max {
			reason = "it has a fused activation, and MLI pools without one"
		}
	default:
		return "MLI 1.1 has no kernel for " + opName(l)
	}
	if x.Type != integer.Int8 {
		return fmt.Sprintf("its activations are %v, and MLI needs int8", x.Type)
	}
	return reason
}

const int4Reason = "its weights are packed as int4, and MLI needs int8"

func oneScale(w *integer.Weights) bool {
	return !slices.ContainsFunc(w.Channels, func(c quantizers.Channel) bool { return c.Scale != w.Channels[0].Scale })
}
