package kmodel

import (
	"bytes"
	"image"
	"image/png"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/integer"
)

const digitSide = 28

type digit struct {
	label  int
	pixels []byte
}

// mnistDigits cuts up a sheet with a row for each class.
func mnistDigits() (digits []digit) {
	sheet := must(png.Decode(bytes.NewReader(must(os.ReadFile("testdata/mnist.png"))))).(*image.Gray)
	for label := range 10 {
		for left := 0; left < sheet.Rect.Dx(); left += digitSide {
			d := digit{label: label}
			for row := range digitSide {
				d.pixels = append(d.pixels, sheet.Pix[sheet.PixOffset(left, label*digitSide+row):][:digitSide]...)
			}
			digits = append(digits, d)
		}
	}
	return digits
}

// scikitDigits scales 8×8 digits up and frames them as MNIST's are: 20 pixels
// high, centred by mass, and with as little ink.
func scikitDigits() (digits []digit) {
	for line := range strings.Lines(string(must(os.ReadFile("testdata/digits.txt")))) {
		if line[0] == '#' {
			continue
		}
		var cells [64]float64
		var mass, down, across float64
		for i := range cells {
			cells[i] = float64(strings.IndexByte("0123456789abcdefg", line[2+i])) / 16
			mass, down, across = mass+cells[i], down+cells[i]*float64(i/8), across+cells[i]*float64(i%8)
		}
		near := func(pixel, cell int, moment float64) float64 {
			return max(1-math.Abs((float64(pixel)-13.5)*8/20+moment/mass-float64(cell)), 0)
		}
		d := digit{int(line[0] - '0'), make([]byte, digitSide*digitSide)}
		for i := range d.pixels {
			ink := 0.0
			for cell, level := range cells {
				ink += level * near(i/digitSide, cell/8, down) * near(i%digitSide, cell%8, across)
			}
			d.pixels[i] = saturate(int64(255 * (ink - 0.4) / 0.3))
		}
		digits = append(digits, d)
	}
	return digits
}

func largest(y []float32) int { return slices.Index(y, slices.Max(y)) }

func TestMNISTClassifiesDigits(t *testing.T) {
	engine := must(integer.NewEngine(must(Read(corpus(t, "mnist")))))
	// scikit-learn's writers often give a 1 a flag, a 7 a bar and a 9 a hook, as few of MNIST's do.
	alike := slices.DeleteFunc(scikitDigits(), func(d digit) bool { return d.label == 1 || d.label == 7 || d.label == 9 })
	for _, set := range []struct {
		name         string
		digits       []digit
		size, needed int
	}{
		{"MNIST", mnistDigits(), 100, 90},
		{"scikit-learn", scikitDigits(), 100, 70},
		{"scikit-learn without 1, 7 and 9", alike, 69, 60},
	} {
		right := 0
		for _, d := range set.digits {
			x := make([]float32, len(d.pixels))
			each(x, d.pixels, func(ink byte) float32 { return float32(ink) / 255 })
			y := must(engine.Predict(tensor.New(tensor.WithShape(1, digitSide, digitSide, 1), tensor.WithBacking(x))))
			if largest(y[0].Data().([]float32)) == d.label {
				right++
			}
		}
		t.Logf("%s: %d of %d", set.name, right, len(set.digits))
		if len(set.digits) != set.size || right < set.needed {
			t.Errorf("%s: want at least %d of %d", set.name, set.needed, set.size)
		}
	}
}
