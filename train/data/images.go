package data

import (
	"cmp"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

func isImage(name string) bool {
	return slices.Contains([]string{".bmp", ".gif", ".jpeg", ".jpg", ".png", ".webp"}, strings.ToLower(filepath.Ext(name)))
}

// images is a Source that decodes a file for each sample that is read.
type images struct {
	*table
	paths   []string
	targets []column
}

func (o *opener) newImages(paths []string, targets []column) (Source, error) {
	if o.imageShape == nil {
		first, err := readPicture(paths[0])
		if err != nil {
			return nil, err
		}
		var ok bool
		if o.imageShape, ok = imageShape(o.ImageShape, first.shape()); !ok {
			return nil, fmt.Errorf("want an image shape of height, width and 1, 3 or 4 channels, got %v", o.ImageShape)
		}
	}
	return images{paths: paths, targets: targets}.withShape(o.imageShape), nil
}

// imageShape completes want from have, and reports whether images can take that shape.
func imageShape(want, have []int) ([]int, bool) {
	shape := slices.Clone(have)
	if len(want) > len(shape) {
		return nil, false
	}
	for i, n := range want {
		shape[i] = cmp.Or(n, shape[i])
	}
	return shape, slices.Min(shape) > 0 && slices.Contains([]int{1, 3, 4}, shape[2])
}

func (s images) resized(f Field) Source {
	want := f.Shape
	if len(want) == 2 {
		want = []int{want[0], want[1], 1}
	}
	if shape, ok := imageShape(want, s.inputs[0].Shape); ok && len(want) == 3 {
		return s.withShape(shape)
	}
	return s
}

func (s images) withShape(shape []int) images {
	f := Field{Name: "x", Shape: shape}
	size := f.Size()
	pixels := column{f, "image", len(s.paths), func(indices []int, dst []float32) error {
		var group errgroup.Group
		group.SetLimit(runtime.GOMAXPROCS(0))
		for i, index := range indices {
			group.Go(func() error {
				p, err := readPicture(s.paths[index])
				if err == nil {
					p.resize(dst[i*size:(i+1)*size], shape)
				}
				return err
			})
		}
		return group.Wait()
	}}
	s.table = tableOf([]column{pixels}, s.targets)
	return s
}
