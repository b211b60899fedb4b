package data

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/go-qat/qat/internal/wav"
)

// The ranges of the augmentations of sound, in decibels.
const (
	mostGain          = 6
	leastSNR, mostSNR = 5, 30
)

// noisyShare is the share of the samples that get noise.
const noisyShare = 0.8

// Noise is a collection of recordings to mix into sound.
type Noise struct {
	files []*wav.File
}

// OpenNoise finds the WAV files in a folder, at any depth, or opens the one at path.
func OpenNoise(path string) (n *Noise, err error) {
	paths := []string{path}
	if isFolder(path) {
		if paths, err = filesUnder(path, isSound); err != nil {
			return nil, err
		}
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s: want WAV files of noise, got none", path)
	}
	files, err := statSounds(paths)
	if err != nil {
		return nil, err
	}
	return &Noise{files}, nil
}

// String returns the amount of noise, as in "6 files, 398.2 s".
func (n *Noise) String() string {
	seconds := 0.0
	for _, f := range n.files {
		seconds += float64(f.Frames) / float64(f.Rate)
	}
	return fmt.Sprintf("%d files, %.1f s", len(n.files), seconds)
}

// Mix gives one sample of sound its noise and its gain, in place. Other samples stay as they are.
func (a Augmentation) Mix(sample []float32, f Field, rng *rand.Rand) error {
	if f.SampleRate == 0 {
		return nil
	}
	if a.Noise != nil && rng.Float64() < noisyShare {
		if err := a.Noise.add(sample, f, rng); err != nil {
			return err
		}
	}
	if a.Gain {
		gain := float32(amplitude(mostGain * (2*rng.Float64() - 1)))
		scaleEvery(1, sample, gain, 0)
	}
	return nil
}

// add mixes a stretch of one of the files into each channel. A file that is too short is repeated.
func (n *Noise) add(sample []float32, f Field, rng *rand.Rand) error {
	frames, channels := soundSizes(f)
	file := n.files[rng.IntN(len(n.files))]
	length := file.Len(f.SampleRate)
	noise := make([]float32, min(frames, length))
	if err := file.Read(noise, rng.IntN(length-len(noise)+1), f.SampleRate, 1); err != nil {
		return err
	}
	level := rootMeanSquare(noise)
	if level == 0 {
		return nil
	}
	snr := leastSNR + (mostSNR-leastSNR)*rng.Float64()
	scale := float32(rootMeanSquare(sample) / level / amplitude(snr))
	step := soundStep(f)
	for i := range frames * channels {
		sample[i] += scale * noise[i/step%frames%len(noise)]
	}
	return nil
}

// soundStep returns the distance between one channel's consecutive values in a field of sound.
func soundStep(f Field) int {
	frames, _ := soundSizes(f)
	return Field{Shape: f.Shape[slices.Index(f.Shape, frames)+1:]}.Size()
}

// shiftSound delays a sample by offset frames, and fills the gap with silence.
func shiftSound(sample []float32, f Field, offset int) {
	frames, _ := soundSizes(f)
	step := soundStep(f)
	for run := range slices.Chunk(sample[:f.Size()], frames*step) {
		shift(run, step, offset)
		if offset > 0 {
			clear(run[:offset*step])
		} else {
			clear(run[(frames+offset)*step:])
		}
	}
}

func amplitude(decibels float64) float64 { return math.Pow(10, decibels/20) }

func rootMeanSquare(values []float32) float64 {
	sum := 0.0
	for _, v := range values {
		sum += float64(v) * float64(v)
	}
	return math.Sqrt(sum / float64(len(values)))
}
