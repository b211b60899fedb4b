package train

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/train/data"
)

// An augmenter varies samples at random: by an augmentation, which moves masks with
// their images, and then by the user's function.
type augmenter struct {
	data.Augmentation
	vary func(x, y [][]float32, rng *rand.Rand)

	inputs, targets []data.Field // a target that does not move has no shape
	grid            []int        // the coarsest of those that move together
}

// newAugmenter returns nil if the options vary nothing. The objectives are those that learn from their labels.
func newAugmenter(o Options, inputs []data.Field, objectives []objective) (*augmenter, error) {
	if o.Augment == (data.Augmentation{}) && o.Vary == nil {
		return nil, nil
	}
	v := &augmenter{Augmentation: o.Augment, vary: o.Vary, inputs: inputs, targets: make([]data.Field, len(objectives))}
	if o.Augment == (data.Augmentation{}) {
		return v, nil
	}
	for _, f := range inputs {
		grid := f.Grid()
		if len(grid) > len(v.grid) || proportional(grid, v.grid) && grid[0] < v.grid[0] {
			v.grid = grid
		}
	}
	mixes := v.Gain || v.Noise != nil
	switch {
	case mixes && !slices.ContainsFunc(inputs, func(f data.Field) bool { return f.SampleRate > 0 }):
		return nil, errors.New("the augmentation would have no effect: gain and noise need sound")
	case mixes && !v.Shift && !v.Flip:
		return v, nil
	case len(v.grid) == 0 || len(v.grid) == 1 && !v.Shift:
		return nil, errors.New("the augmentation would have no effect: flip needs images, and shift images or series")
	}
	image := v.grid
	for i := range objectives {
		o := &objectives[i]
		f, ok := o.mapOver(image)
		switch grid := f.Grid(); {
		case !ok:
			continue
		case proportional(grid, v.grid) && (len(grid) == 2 || grid[0] == image[0]):
			v.grid = []int{min(grid[0], v.grid[0]), min(grid[len(grid)-1], v.grid[len(grid)-1])}[:len(grid)]
		case v.Shift:
			return nil, fmt.Errorf("output %q: its labels of size %v cannot be shifted with an input of size %v",
				o.Name, grid, image)
		}
		v.targets[i] = f
	}
	return v, nil
}

// proportional reports whether each side of one grid is a multiple of the other's.
func proportional(a, b []int) bool {
	return len(a) > 0 && slices.EqualFunc(a, b, func(a, b int) bool { return max(a, b)%min(a, b) == 0 })
}

// mapOver describes the objective's labels as a map over an image or a series of that
// size. It returns false if they belong to the whole sample.
func (o *objective) mapOver(image []int) (f data.Field, ok bool) {
	if o.labels != dense && o.labels != classNumber {
		return f, false
	}
	grid, first := o.shape[:len(o.shape)-1], o.inner > 1
	switch pixels := shapes.Size(image); {
	case len(grid) == len(image) && o.count > 1 && (len(image) == 2 || o.count == pixels || o.chooses()):
	case o.count == pixels: // a map in one row
		grid = image
	case o.Size() == pixels && o.labels == dense: // and without channels
		return data.Field{Shape: append(slices.Clone(image), 1)}, true
	default:
		return f, false
	}
	switch {
	case o.labels == classNumber:
		return data.Field{Shape: append(slices.Clone(grid), 1)}, true
	case first:
		return data.Field{Shape: append([]int{o.width}, grid...), ChannelsFirst: true}, true
	}
	return data.Field{Shape: append(slices.Clone(grid), o.width)}, true
}

// withoutShifts returns the same augmenter with samples left where they lie.
func (v *augmenter) withoutShifts() *augmenter {
	if v == nil {
		return nil
	}
	plain := *v
	plain.Shift = false
	return &plain
}

// apply varies one sample. Its draws follow from the seed and its index alone.
func (v *augmenter) apply(x, y [][]float32, seed uint64, index int) error {
	pcg := new(rand.PCG)
	rng := rand.New(pcg)
	move := func(sample []float32, f data.Field) {
		grid := f.Grid()
		if proportional(grid, v.grid) {
			grid = v.grid
		}
		pcg.Seed(seed, uint64(index))
		v.Draw(grid, rng).Apply(sample, f)
	}
	if v.Augmentation != (data.Augmentation{}) {
		for i, f := range v.inputs {
			move(x[i], f)
			if err := v.Mix(x[i], f, rng); err != nil {
				return err
			}
		}
		for i, f := range v.targets[:min(len(y), len(v.targets))] {
			move(y[i], f)
		}
	}
	if v.vary != nil {
		pcg.Seed(^seed, uint64(index))
		v.vary(x, y, rng)
	}
	return nil
}
