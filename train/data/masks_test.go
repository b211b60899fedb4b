package data

import (
	"fmt"
	"strings"
	"testing"
)

// row returns an image of one row of grey pixels.
func row(values ...int) string {
	return fmt.Sprintf("P2 %d 1 255 %s", len(values), strings.Trim(fmt.Sprint(values), "[]"))
}

func TestMaskLayouts(t *testing.T) {
	const (
		whole   = "[] [x (1, 1, 1)] [[1 2]] [[3 4]] | none"
		divided = "[] [x (1, 1, 1)] [[1]] [[3]] | [x (1, 1, 1)] [[2]] [[4]]"
	)
	// The files hold 1, 2, 3 and so on. The data is at d, unless the path is given.
	for _, test := range []struct {
		files, path string
		options     Options
		want        string
	}{
		{files: "images/a images/b masks/a masks/b", want: whole},
		{files: "Images/1 Images/10 Annotations/trimaps/1_mask Annotations/trimaps/10_mask", want: whole},
		{files: "img/img_1 img/img_2 gt/mask1 gt/mask2", want: whole},
		{files: "images/p/a images/q/a labels/p/a.pgm labels/q/a.pgm", want: whole},
		{files: "scans/a scans/b masks/a masks/b", want: whole},
		{files: "a b a_mask b_mask", want: whole},
		{files: "train/images/a val/images/a train/masks/a val/masks/a", want: divided},
		{files: "images/training/a images/validation/a annotations/training/a annotations/validation/a", want: divided},
		{files: "train_images/a test_images/a train_masks/a test_masks/a", want: divided},
		{files: "train/a test/a trainannot/a_L testannot/a_L", want: divided},
		{files: "train2017/a val2017/b annotations/train2017/a annotations/val2017/b", want: divided},
		{files: "images/train/a images/test/b masks/a masks/b", want: divided},
		{files: "train/a test/a train_masks/a", want: "[] [x (1, 1, 1)] [[1]] [[3]] | [x (1, 1, 1)] [[2]] []"},
		{
			files: "train/images/a test/images/a train/masks/a",
			want:  "[] [x (1, 1, 1)] [[1]] [[3]] | [x (1, 1, 1)] [[2]] []",
		},

		{files: "images/a images/b roads/a roads/b masks/a", options: Options{Label: "roads"}, want: whole},
		{files: "a b roads/a roads/b", options: Options{Label: "d/roads/"}, want: whole},
		{files: "val/a val/b q/a q/b", path: "d/val", options: Options{Label: "d/q"}, want: whole},
		{
			files:   "train/images/a val/images/a train/roads/a val/roads/a",
			options: Options{Label: "roads"},
			want:    divided,
		},
		{files: "p/train/a p/test/a q/train/a q/test/a", path: "d/p", options: Options{Label: "d/q"}, want: divided},
		{
			files:   "p/u/a p/v/a q/u/a q/v/a",
			path:    "d/p/u",
			options: Options{Label: "d/q/u", TestPath: "d/p/v"},
			want:    divided,
		},
		{
			files:   "u/p/a v/p/a u/q/a v/q/a",
			path:    "d/u/p",
			options: Options{Label: "d/u/q", TestPath: "d/v/p"},
			want:    divided,
		},
		{
			files:   "u/images/a v/images/a u/masks/a v/masks/a",
			path:    "d/u",
			options: Options{TestPath: "d/v"},
			want:    divided,
		},

		{
			files: "images/train/a images/val/a labels/train/a.txt",
			want:  "[] [x (1, 1, 1)] [[1]] [] | [x (1, 1, 1)] [[2]] []",
		},
		{files: "masks/a no_masks/a", want: "[masks no_masks] [x (1, 1, 1)] [[1 2]] [[0 1]] | none"},
		{files: "boxes/a labels/b", want: "[boxes labels] [x (1, 1, 1)] [[1 2]] [[0 1]] | none"},
		{
			files:   "labels/a photos/b",
			options: Options{Classes: []string{"photos", "labels"}},
			want:    "[photos labels] [x (1, 1, 1)] [[1 2]] [[1 0]] | none",
		},

		{files: "images/a images/b masks/a", want: "error: b.pgm has no mask (1 of 2 images have none)"},
		{files: "images/a masks/a masks/b", want: "error: b.pgm is the mask of no image"},
		{files: "images/a masks/a labels/a", want: "error: a.pgm has two masks"},
		{files: "images/a images/a.pnm images/b masks/a masks/b", want: "error: is the mask of two images"},
		{files: "images/a images/train/b masks/a masks/train/b", want: "error: is in no split"},
		{files: "images/a masks/a.heic", want: "error: a.heic: its format cannot be decoded"},
		{
			files:   "images/a masks/a",
			options: Options{Label: "msks"},
			want:    `error: no folder "msks" of masks among ["images" "masks"]`,
		},
		{files: "images/a labels/a.txt", options: Options{Label: "labels"}, want: "error: labels has no images"},
		{files: "benign/a benign/a_mask normal/a", want: "error: a_mask.pgm seems to be a mask"},
	} {
		t.Run(test.files, func(t *testing.T) {
			files := map[string]string{}
			for i, name := range strings.Fields(test.files) {
				if !strings.Contains(name, ".") {
					name += ".pgm"
				}
				files["d/"+name] = row(i + 1)
			}
			inFolder(t, files)
			if test.path == "" {
				test.path = "d"
			}
			expect(t, showSet(t, test.path, test.options), test.want)
		})
	}
}

func TestMaskValues(t *testing.T) {
	for _, test := range []struct{ train, test, want string }{
		{row(0, 255), row(255, 255), "[[0 1]] [[1 1]]"},
		{row(0, 255), row(2, 255), "[[0 255]] [[2 255]]"},
		{row(0, 1), row(0, 255), "[[0 1]] [[0 255]]"},
		{"P2 2 1 65535 0 65535", "P2 2 1 65535 255 0", "[[0 1]] [[1 0]]"},
		{"P2 2 1 65535 0 300", "P2 2 1 3 2 3", "[[0 300]] [[2 3]]"},
	} {
		inFolder(t, map[string]string{
			"train/images/a.pgm": row(0, 0), "train/masks/a.pgm": test.train,
			"test/images/a.pgm": row(0, 0), "test/masks/a.pgm": test.test,
		})
		set := open(t, ".")
		_, train, err := readAll(set.Train)
		check(t, err)
		_, tested, err := readAll(set.Test)
		check(t, err)
		expect(t, fmt.Sprint(train, tested), test.want)
	}
}

func TestMasksFitTheOutput(t *testing.T) {
	inFolder(t, map[string]string{"images/a.pgm": row(9, 9, 9, 9), "masks/a.pgm": row(0, 1, 2, 7)})
	s, err := Weighted(Subset(open(t, ".").Train, []int{0}), []float32{2})
	check(t, err)
	inputs := []Field{{Name: "in", Shape: []int{2, 4, 1}}}
	const asInput = "[out (2, 4)] [[0 1 2 7 0 1 2 7]]"
	for _, test := range []struct {
		shape []int
		first bool
		want  string
	}{
		{[]int{1, 2, 8}, false, "[out (1, 2)] [[1 7]]"},
		{[]int{8, 1, 2}, true, "[out (1, 2)] [[1 7]]"},
		{[]int{1, 2}, false, "[out (1, 2)] [[1 7]]"},
		{[]int{1, 8, 8}, false, "[out (1, 8)] [[0 0 1 1 2 2 7 7]]"},
		{[]int{0, 0, 8}, false, asInput},
		{[]int{8, 8}, false, asInput},
	} {
		outputs := []Field{{Name: "out", Shape: test.shape, ChannelsFirst: test.first}}
		for _, order := range []string{"it", "ti", "titi"} {
			fitted := s
			for _, step := range order {
				if step == 'i' {
					fitted, err = Match(fitted, inputs)
				} else {
					fitted, err = MatchTargets(fitted, outputs)
				}
				check(t, err)
			}
			_, y, err := readAll(fitted)
			check(t, err)
			_, targets := fitted.Fields()
			expect(t, fmt.Sprint(targets, y, Weights(fitted)), test.want+" [2]")
		}
	}
}
