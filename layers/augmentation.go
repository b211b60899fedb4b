package layers

import (
	"math/rand/v2"
	"strings"
)

func init() {
	register(&RandomCrop{}, &RandomShear{}, &ActivityRegularization{})
	for class := range strings.FieldsSeq(`RandomColorDegeneration RandomColorJitter RandomElasticTransform RandomErasing RandomGaussianBlur
		RandomGrayscale RandomHue RandomInvert RandomPerspective RandomPosterization RandomSaturation RandomSharpness RandAugment AugMix`) {
		Register(class, &omittedAugmentation{})
	}
}

// RandomCrop takes a random window of each image in training. As in Keras since
// 3.8, the image is otherwise left whole; so in training it is the window
// enlarged, since a tensor has one shape here.
type RandomCrop struct {
	Base
	Height     int    `keras:"height"`
	Width      int    `keras:"width"`
	DataFormat string `keras:"data_format,default=channels_last"`
	// Resize gives the result the window's size, as earlier versions of Keras did.
	// Outside training, it is then the middle of the image, resized.
	Resize bool `keras:"resize,omitzero"`
}

// Resizing returns the layer that does what one with Resize does outside training.
func (l *RandomCrop) Resizing() *Resizing {
	return &Resizing{Height: l.Height, Width: l.Width, CropToAspectRatio: true, DataFormat: l.DataFormat}
}

// Emit implements [Layer].
func (l *RandomCrop) Emit(b *Builder, x *Value) *Value {
	window := b.pair("height and width", &[]int{l.Height, l.Width}, 2)
	x = b.warp(x, resampling{l.DataFormat, "bilinear", "nearest", 0}, func(r *rand.Rand, height, width float64) [2][3]float64 {
		image := [2]int{int(height), int(width)}
		m, shown := [2][3]float64{{1}, {0, 1}}, image
		if l.Resize {
			shown = withAspect(image, window)
		}
		for axis := 0; axis < 2 && window[0] <= image[0] && window[1] <= image[1]; axis++ {
			room := image[axis] - window[axis]
			m[axis][axis], m[axis][2] = float64(window[axis])/float64(shown[axis]), float64(r.IntN(room+1))-float64(room)/2
		}
		return m
	})
	if l.Resize {
		return b.Call("", l.Resizing(), x)
	}
	return x
}

// RandomShear shears each image in training, either way, by up to its factors.
type RandomShear struct {
	Base
	XFactor       Constant `keras:"x_factor,default=0"`
	YFactor       Constant `keras:"y_factor,default=0"`
	FillMode      string   `keras:"fill_mode,default=reflect"`
	FillValue     float64  `keras:"fill_value"`
	Interpolation string   `keras:"interpolation,default=bilinear"`
	DataFormat    string   `keras:"data_format,default=channels_last"`
}

// Emit implements [Layer].
func (l *RandomShear) Emit(b *Builder, x *Value) *Value {
	across, down := b.interval("x_factor", l.XFactor), b.interval("y_factor", l.YFactor)
	return b.warp(x, resampling{l.DataFormat, l.Interpolation, l.FillMode, l.FillValue}, func(r *rand.Rand, _, _ float64) [2][3]float64 {
		sign := float64(2*r.IntN(2) - 1)
		return [2][3]float64{{1, sign * down(r)}, {sign * across(r), 1}}
	})
}

// An omittedAugmentation is one of Keras's that changes nothing outside training,
// and that training here leaves out, with a note. [New] makes one for its class.
type omittedAugmentation struct {
	Base
	Settings map[string]any `keras:",rest"`
}

// Emit implements [Layer].
func (l *omittedAugmentation) Emit(b *Builder, x *Value) *Value {
	b.Notef("training leaves out this %s", Class(l))
	return x
}

// ActivityRegularization passes its input on. Training leaves out its penalty, with a note.
type ActivityRegularization struct {
	Base
	L1 float64  `keras:"l1"`
	L2 float64  `keras:"l2"`
	_  struct{} `keras:"activity_regularizer"`
}

// Emit implements [Layer].
func (l *ActivityRegularization) Emit(b *Builder, x *Value) *Value {
	return b.finish(x, nil, Regularizer{L1: l.L1, L2: l.L2})
}
