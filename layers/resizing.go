package layers

func init() { register(&UpSampling1D{}, &UpSampling2D{}, &Resizing{}, &CenterCrop{}) }

// UpSampling1D repeats each step of a sequence Size times, by default twice.
type UpSampling1D struct {
	Base
	Size int `keras:"size,default=2"`
}

// Emit implements [Layer].
func (l *UpSampling1D) Emit(b *Builder, x *Value) *Value {
	return b.spatial(x, 1, "channels_last", func(x *Value) *Value {
		return b.resize(x, [2]int{1, x.Shape[1] * b.pair("size", &[]int{l.Size}, 1)[1]}, "nearest")
	})
}

// UpSampling2D enlarges an image by whole factors, by default 2. Interpolation
// is "nearest", the default, "bilinear", "bicubic", "lanczos3" or "lanczos5".
type UpSampling2D struct {
	Base
	Size          []int  `keras:"size,default=2"`
	DataFormat    string `keras:"data_format,default=channels_last"`
	Interpolation string `keras:"interpolation,default=nearest"`
}

// Emit implements [Layer].
func (l *UpSampling2D) Emit(b *Builder, x *Value) *Value {
	return b.spatial(x, 2, l.DataFormat, func(x *Value) *Value {
		factor := b.pair("size", &l.Size, 2)
		return b.resize(x, [2]int{x.Shape[0] * factor[0], x.Shape[1] * factor[1]}, l.Interpolation)
	})
}

// Resizing gives an image a size. Interpolation is "bilinear", the default, or
// another that [UpSampling2D] has.
type Resizing struct {
	Base
	Height            int      `keras:"height"`
	Width             int      `keras:"width"`
	Interpolation     string   `keras:"interpolation,default=bilinear"`
	CropToAspectRatio bool     `keras:"crop_to_aspect_ratio"`
	Antialias         bool     `keras:"antialias,omitzero"`
	DataFormat        string   `keras:"data_format,default=channels_last"`
	PadToAspectRatio  bool     `keras:"pad_to_aspect_ratio,omitzero"`
	FillValue         float64  `keras:"fill_value,omitzero"`
	_                 struct{} `keras:"fill_mode"`
}

// Emit implements [Layer].
func (l *Resizing) Emit(b *Builder, x *Value) *Value {
	return b.spatial(x, 2, l.DataFormat, func(x *Value) *Value {
		size := b.pair("height and width", &[]int{l.Height, l.Width}, 2)
		if l.CropToAspectRatio {
			x = b.centre(x, withAspect([2]int(x.Shape), size))
		}
		if l.PadToAspectRatio && !l.CropToAspectRatio {
			height, width := x.Shape[0], x.Shape[1]
			if l.FillValue != 0 {
				return b.Errorf("want padding with zeros, got %v", l.FillValue)
			}
			rows, columns := max(width*size[0]/size[1]-height, 0)/2, max(height*size[1]/size[0]-width, 0)/2
			x = b.pad(x, [2][2]int{{rows, rows}, {columns, columns}})
		}
		if l.Antialias && l.Interpolation != "nearest" {
			return b.filter(x, size, l.Interpolation, true)
		}
		return b.resize(x, size, l.Interpolation)
	})
}

// withAspect returns the largest part of an image with the proportions of a size.
func withAspect(image, size [2]int) [2]int {
	return [2]int{min(image[0], max(image[1]*size[0]/size[1], 1)), min(image[1], max(image[0]*size[1]/size[0], 1))}
}

// CenterCrop takes the middle of an image. One that is too small is enlarged.
type CenterCrop struct {
	Base
	Height     int    `keras:"height"`
	Width      int    `keras:"width"`
	DataFormat string `keras:"data_format,default=channels_last"`
}

// Emit implements [Layer].
func (l *CenterCrop) Emit(b *Builder, x *Value) *Value {
	return b.spatial(x, 2, l.DataFormat, func(x *Value) *Value {
		if l.Height > x.Shape[0] || l.Width > x.Shape[1] {
			return b.Call("", &Resizing{Height: l.Height, Width: l.Width, CropToAspectRatio: true}, x)
		}
		return b.centre(x, b.pair("height and width", &[]int{l.Height, l.Width}, 2))
	})
}

func (b *Builder) centre(image *Value, size [2]int) *Value {
	shape := image.Shape
	for axis, n := range size {
		image = b.slice(image, axis, (shape[axis]-n)/2, n, 1)
	}
	return image
}
