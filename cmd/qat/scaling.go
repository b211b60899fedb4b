package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// A scaling takes stored values to the model's: times the scales, plus the offsets.
type scaling struct{ scales, offsets numbers }

func (s scaling) isIdentity() bool {
	return slices.Equal(s.scales, numbers{1}) && slices.Equal(s.offsets, numbers{0})
}

func (s scaling) apply(source data.Source) (data.Source, error) {
	if len(s.scales) == 1 && slices.Equal(s.offsets, numbers{0}) {
		return data.Scaled(source, s.scales[0]), nil
	}
	return data.Normalized(source, s.scales, s.offsets)
}

// String gives the flags that ask for it.
func (s scaling) String() string {
	switch {
	case s.isIdentity():
		return "without --input-scale"
	case slices.Equal(s.offsets, numbers{0}):
		return fmt.Sprint("with --input-scale ", s.scales)
	}
	return fmt.Sprint("with --input-scale ", s.scales, " --input-offset ", s.offsets)
}

// centredScalings are the usual ways to centre pixels: those of Keras's MobileNets and
// Inceptions, of int8 cameras, and by ImageNet's statistics, as in torchvision and DenseNet.
var centredScalings = []scaling{
	{numbers{1 / 127.5}, numbers{-1}},
	{numbers{1}, numbers{-128}},
	{numbers{1 / 58.395, 1 / 57.12, 1 / 57.375}, numbers{-2.118, -2.036, -1.804}},
}

// triedSamples is how many samples each scaling is tried on.
const triedSamples = 512

// bestScaling returns the usual scaling of the raw data at which the model has the most skill, and how it does there.
func bestScaling(
	ctx context.Context, p *train.Predictor, raw data.Source, loss string,
) (best scaling, most train.Assessment, _ error) {
	inputs, _ := raw.Fields()
	fullScale := float32(255) // of a pixel
	if inputs[0].SampleRate > 0 {
		fullScale = 1 << 15
	}
	factor, _, err := p.BestScale(ctx, raw, loss, 1, 1/fullScale, fullScale)
	if err != nil {
		return best, most, err
	}
	scalings := []scaling{{numbers{factor}, numbers{0}}}
	if len(inputs[0].Shape) == 3 {
		scalings = slices.Concat(scalings, centredScalings)
	}
	for _, s := range scalings {
		source, unfit := s.apply(train.Sample(raw, triedSamples))
		if unfit != nil {
			continue
		}
		// Without labels, only the right scale shows that the model is an autoencoder.
		a, err := p.Assess(ctx, source, loss)
		if err != nil && !errors.Is(err, train.ErrNoLabels) {
			return best, most, err
		}
		if a.Skill > most.Skill {
			best, most = s, a
		}
	}
	return best, most, nil
}

// numbers is a flag that lists decimals or fractions.
type numbers []float32

func (n *numbers) Type() string { return "numbers" }

func (n numbers) String() string {
	var parts []string
	for _, v := range n {
		if v > 0 && v < 0.1 {
			parts = append(parts, "1/"+strconv.FormatFloat(1/float64(v), 'g', 6, 32))
		} else {
			parts = append(parts, strconv.FormatFloat(float64(v), 'g', 6, 32))
		}
	}
	return strings.Join(parts, ",")
}

func (n *numbers) Set(text string) error {
	*n = nil
	for part := range strings.SplitSeq(text, ",") {
		above, below, isFraction := strings.Cut(part, "/")
		if !isFraction {
			below = "1"
		}
		a, errA := strconv.ParseFloat(strings.TrimSpace(above), 64)
		b, errB := strconv.ParseFloat(strings.TrimSpace(below), 64)
		*n = append(*n, float32(a/b))
		if errA != nil || errB != nil || !(math.Abs(a/b) <= math.MaxFloat32) {
			return errors.New("want a number or a fraction, such as 1/255")
		}
	}
	return nil
}

// factors are numbers above zero.
type factors numbers

func (f *factors) Type() string   { return "factors" }
func (f *factors) String() string { return numbers(*f).String() }

func (f *factors) Set(text string) error {
	if err := (*numbers)(f).Set(text); err != nil || slices.Min(*f) <= 0 {
		return errors.New("want a positive number or a fraction, such as 1/255")
	}
	return nil
}
