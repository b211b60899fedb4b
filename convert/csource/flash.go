package csource

import (
	"fmt"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/spectrum"
)

// Flash returns the bytes that a model's constants and code take on the processor.
// The constants are counted, and the code is estimated from above, for GCC at -O2.
func (p Processor) Flash(m *integer.Model) (int, error) {
	f, err := translate(m, Options{}, true)
	if err != nil {
		return 0, err
	}
	const helpers = 1 << 10 // which copy and fill
	c := codeSize{processor: p, small: m.Small, shared: map[string]int{}}
	for _, pass := range f.layout.passes {
		if pass.chain == nil {
			c.add(pass.layers[0])
			continue
		}
		for _, b := range pass.bands() {
			c.add(b.Layer)
		}
	}
	bytes := f.Constants + f.extraBytes[p.Name] + f.chainCode + helpers + c.own
	for _, kernel := range c.shared {
		bytes += kernel
	}
	return bytes, nil
}

// A codeSize adds up the Thumb code that is compiled from C. Its figures are the most that GCC was seen to make.
// Kernels in assembly count themselves.
type codeSize struct {
	processor Processor
	small     bool
	own       int            // of the layers' own functions, records and calls
	shared    map[string]int // of each kernel that layers share
}

func (c *codeSize) add(l *integer.Layer) {
	c.own += 128
	for _, w := range weightedParts(l) {
		c.addWeighted(w)
	}
	kernel := fmt.Sprint(opName(l), l.Output.Type)
	switch op := l.Op.(type) {
	case *integer.MaxPool, *integer.AveragePool:
		c.shared[kernel] = 1100
	case *integer.Softmax, *integer.Softmax16:
		c.shared[kernel] = 750
	case *integer.Standardize:
		c.shared[fmt.Sprint(kernel, op.Down)] = 550
	case *integer.MatMul:
		c.shared[kernel] = 500
	case *integer.Add:
		c.own += 256
	case *integer.Recurrent:
		c.own += 1400
	case *integer.Spectrogram:
		c.own += 1700
		for _, radix := range spectrum.Radices(op.Size) {
			c.shared[fmt.Sprint("radix", min(radix, 7))] = 500
		}
	}
}

func (c *codeSize) addWeighted(w weighted) {
	x := w.Inputs[0]
	switch form := c.processor.formOf(w, c.small).(type) {
	case general:
		kernel, bytes := "convolve", 1500+500*x.Type.Bytes()
		if w.depthwise() {
			kernel, bytes = "depthwise", 1600
		} else if form.chunked() {
			kernel, bytes = "dense", 1000
		}
		c.shared[fmt.Sprint(kernel, x.Type, w.Output.Type)] = bytes
		if w.Bits < 8 {
			c.shared["unpack"] = 320
		}
	case scalarTiles, scalarDepthwise:
		c.own += driverBytes
		c.shared[fmt.Sprintf("%T %d", form, w.Taps())] = 1500 + 40*w.Taps()
	case heliumConvolution:
		c.shared[fmt.Sprint("helium", form.heliumVariant)] = 1 << 10
	case heliumDepthwise:
		c.shared[fmt.Sprint("helium depthwise", form.heliumVariant)] = 1 << 10
	}
}
