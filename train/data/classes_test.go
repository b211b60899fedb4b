package data

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// wavFile returns a WAV file of float samples.
func wavFile(rate uint32, channels uint16, samples ...float32) string {
	var b []byte
	for _, v := range []any{
		[]byte("RIFF\x00\x00\x00\x00WAVEfmt "), uint32(16), uint16(3), channels, rate, 4 * rate, 4 * channels, uint16(32),
		[]byte("data"), uint32(4 * len(samples)), samples,
	} {
		b, _ = binary.Append(b, binary.LittleEndian, v)
	}
	return string(b)
}

func taking(shape ...int) []Field { return []Field{{Name: "in", Shape: shape}} }

func TestSoundAndCSVFolders(t *testing.T) {
	inFolder(t, map[string]string{
		"words/train/no/1.WAV":                 wavFile(8000, 1, 1, 2),
		"words/train/no/1.txt":                 "a transcript",
		"words/train/yes/anna/2.wav":           wavFile(8000, 1, 0, 0, 5, -6, 7),
		"words/train/_background_noise_/n.wav": wavFile(8000, 1, 1),
		"words/test/yes/3.wav":                 wavFile(8000, 2, 1, 3, 2, 4),
		"rates/a/1.wav":                        wavFile(8000, 1, 0, 0),
		"rates/b/1.wav":                        wavFile(16000, 1, 0, 0),
		"mp3/a/1.wav":                          wavFile(8000, 1, 1),
		"mp3/a/2.mp3":                          "ID3",

		"moves/idle/1.csv":      "time,x,y\n0,1,2\n1,3,4\n2,5,6\n3,7,8\n4,9,9\n",
		"moves/idle/README.txt": "Recorded on a table.",
		"moves/wave/1.CSV":      "y;x;label\n0,5;7;3\n",
		"even/a/1.txt":          "1 2\n3 4\n",
		"broken/a/1.csv":        "x,y\n1,2\n3,?\n",
		"other/a/1.csv":         "x,y\n1,2\n",
		"other/b/1.csv":         "x,z\n1,2\n",
	})
	for _, c := range []struct {
		path       string
		options    Options
		want, note string
	}{
		{"words", Options{}, "[no yes] [x (5, 1)] [[1 2 0 0 0 0 0 5 -6 7]] [[0 1]] | [x (5, 1)] [[2 3 0 0 0]] [[1]]",
			"_background_noise_ is left out"},
		{"words", Options{Inputs: taking(3)}, "[[1 2 0 5 -6 7]] [[0 1]]", "1 of 2 recordings are longer"},
		{"words", Options{Inputs: taking(3), Stride: 3}, "[[1 2 0 0 0 5 5 -6 7]] [[0 1 1]]", ""},
		{"words/test", Options{Inputs: taking(2, 3)}, "[x (2, 3)] [[1 2 0 3 4 0]]", ""},
		{"words/test/yes/3.wav", Options{Inputs: taking(3, 2)}, "[x (3, 2)] [[1 3 2 4 0 0]] []", ""},
		{"words", Options{Inputs: taking(49, 40, 1)}, "is no waveform", ""},
		{"words", Options{Label: "word"}, "does not apply", ""},
		{"rates", Options{}, "give the sample rate", ""},
		{"rates", Options{SampleRate: 16000}, "[x (4, 1)]", ""},
		{"rates", Options{Inputs: []Field{{Shape: []int{0}, SampleRate: 24000}}}, "[x (6, 1)]", ""},
		{"mp3", Options{}, "2.mp3: its format cannot be decoded", ""},

		{"moves", Options{Window: 2}, "[idle wave] [x (2, 2)] [[1 2 3 4 5 6 7 8 7 0.5 7 0.5]] [[0 0 1]]",
			"1 of 2 recordings are shorter"},
		{"moves", Options{Inputs: taking(4, 2, 1)}, "[x (4, 2)]", "left out 1 rows"},
		{"moves", Options{Inputs: taking(4, 2), Stride: 1}, "[[0 0 1]]", ""},
		{"moves/wave", Options{}, "[] [x (1, 2)] [[0.5 7]] []", `left out the column "label"`},
		{"moves", Options{Inputs: taking(4, 3)}, "does not take rows of the 2 columns", ""},
		{"moves", Options{}, "give a window", ""},
		{"moves", Options{Window: 2, SampleRate: 100}, "needs WAV files", ""},
		{"even", Options{}, "[a] [x (2, 2)] [[1 2 3 4]] [[0]]", ""},
		{"broken", Options{}, `1.csv: line 3, column "y"`, ""},
		{"other", Options{}, "want the columns of the training data", ""},
	} {
		got := showSet(t, c.path, c.options)
		if !strings.Contains(got, c.want) {
			t.Errorf("%s with %+v:\ngot  %s\nwant %s", c.path, c.options, got, c.want)
		} else if c.note != "" && !strings.Contains(fmt.Sprint(open(t, c.path, c.options).Notes), c.note) {
			t.Errorf("%s with %+v: no note says %q", c.path, c.options, c.note)
		}
	}
}

func TestMatchSound(t *testing.T) {
	inFolder(t, map[string]string{"a.wav": wavFile(8000, 1, slices.Repeat([]float32{0.5}, 400)...)})
	s, err := Match(Scaled(open(t, "a.wav").Train, 2), []Field{{Shape: []int{1000}, SampleRate: 16000}})
	check(t, err)
	x, _, err := readAll(s)
	check(t, err)
	// The filter's ripple is below 1e-4.
	if math.Abs(float64(x[0][600]-1)) > 1e-4 || x[0][800] != 0 {
		t.Errorf("got %v within the sound and %v after it, want 1 and 0", x[0][600], x[0][800])
	}
}

func TestAugmentSound(t *testing.T) {
	inFolder(t, map[string]string{"noise/street/1.wav": wavFile(8000, 1, 1, -1)})
	noise, err := OpenNoise("noise")
	check(t, err)
	f, rng := Field{Shape: []int{2, 100}, SampleRate: 8000}, rand.New(rand.NewPCG(1, 2))
	// span returns the least and the greatest measure of many varied samples.
	span := func(a Augmentation, measure func(sample []float32) float64) string {
		var all []float64
		for range 2000 {
			sample := slices.Repeat([]float32{1}, f.Size())
			a.Draw(f.Grid(), rng).Apply(sample, f)
			check(t, a.Mix(sample, f, rng))
			if !slices.Equal(sample[:100], sample[100:]) {
				t.Fatalf("%+v varies the channels differently", a)
			}
			all = append(all, measure(sample))
		}
		return fmt.Sprintf("%.2f to %.2f", slices.Min(all), slices.Max(all))
	}
	power := func(sample []float32) float64 { return math.Pow(rootMeanSquare(sample), 2) }
	first := func(sample []float32) float64 { return float64(sample[0]) }
	for want, got := range map[string]string{
		"0.90 to 1.00": span(Augmentation{Shift: true}, power),
		"0.50 to 1.99": span(Augmentation{Gain: true}, first),
		"1.00 to 1.56": span(Augmentation{Noise: noise}, first),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
