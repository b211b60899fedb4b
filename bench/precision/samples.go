package main

import (
	"archive/zip"
	"image"
	"image/color"
	"image/jpeg"
	"io/fs"
	"path/filepath"

	"golang.org/x/image/draw"
	"gorgonia.org/tensor"

	"github.com/go-qat/qat/train/data"
)

// A reader gives two sets of samples that fit a model's inputs.
type reader func(inputs []data.Field) (calibration, test data.Source)

// inputsByModel has the samples of each model, scaled as its makers scale them.
var inputsByModel = map[string]reader{
	"blazeface_full":     normalized(faces, 2.0/255, -1),
	"blazeface_short":    normalized(faces, 2.0/255, -1),
	"dtln_1":             arrays("dtln.npz"),
	"fastestdet":         normalized(coco, 1.0/255, 0),
	"fomo_dice":          normalized(coco, 1.0/255, 0),
	"mobilenet128":       normalized(coco, 2.0/255, -1),
	"seeed_fomo":         normalized(coco, 1.0/255, 0),
	"seeed_yolov5":       normalized(coco, 1.0/255, 0),
	"ultraface_rfb":      normalized(coco, 1.0/128, -127.0/128),
	"ultraface_slim_raw": normalized(coco, 1.0/128, -127.0/128),
	"unet_stm32":         normalized(arrays("membrane.npz"), 1.0/255, 0),
	"vww":                normalized(coco, 1.0/255, 0),
}

func dataPath(name string) string { return filepath.Join(*shared, "cases/data", name) }

func normalized(read reader, scale, offset float32) reader {
	return func(inputs []data.Field) (calibration, test data.Source) {
		calibration, test = read(inputs)
		scales, offsets := []float32{scale}, []float32{offset}
		return must(data.Normalized(calibration, scales, offsets)), must(data.Normalized(test, scales, offsets))
	}
}

func arrays(name string) reader {
	return func(inputs []data.Field) (calibration, test data.Source) {
		set := must(data.Open(dataPath(name)))
		return must(data.Match(set.Train, inputs)), must(data.Match(set.Test, inputs))
	}
}

// cocoTraining is how many of the 256 pictures come before those to test on.
const cocoTraining = 192

func cocoPaths(archive fs.FS) []string { return must(fs.Glob(archive, "coco/images/*/*.jpg")) }

func coco(inputs []data.Field) (calibration, test data.Source) {
	archive := must(zip.OpenReader(dataPath("coco256.zip")))
	var pictures []image.Image
	for _, path := range cocoPaths(archive) {
		pictures = append(pictures, must(jpeg.Decode(must(archive.Open(path)))))
	}
	check(archive.Close())
	return resized(pictures[:cocoTraining], inputs[0]), resized(pictures[cocoTraining:], inputs[0])
}

func faces(inputs []data.Field) (calibration, test data.Source) {
	set := must(data.Open(dataPath("faces.npz")))
	return resized(picturesOf(set.Train), inputs[0]), resized(picturesOf(set.Test), inputs[0])
}

// picturesOf takes samples of red, green and blue from 0 to 255, with their channels last.
func picturesOf(source data.Source) (pictures []image.Image) {
	fields, x := readAll(source)
	height, width, rgb := fields[0].Shape[0], fields[0].Shape[1], x[0]
	for range source.Len() {
		picture := image.NewRGBA(image.Rect(0, 0, width, height))
		for i := range height * width {
			picture.SetRGBA(i%width, i/width, color.RGBA{uint8(rgb[0]), uint8(rgb[1]), uint8(rgb[2]), 255})
			rgb = rgb[3:]
		}
		pictures = append(pictures, picture)
	}
	return pictures
}

// resized stretches pictures to the size of an input, in its layout.
func resized(pictures []image.Image, input data.Field) data.Source {
	height, width := input.Grid()[0], input.Grid()[1]
	pixelStride, channelStride := 3, 1
	if input.ChannelsFirst {
		pixelStride, channelStride = 1, height*width
	}
	x := make([]float32, len(pictures)*input.Size())
	to := image.NewRGBA(image.Rect(0, 0, width, height))
	for i, picture := range pictures {
		draw.BiLinear.Scale(to, to.Rect, picture, picture.Bounds(), draw.Src, nil)
		sample := x[i*input.Size():]
		for pixel := range height * width {
			for channel := range 3 {
				sample[pixel*pixelStride+channel*channelStride] = float32(to.Pix[4*pixel+channel])
			}
		}
	}
	all := tensor.New(tensor.WithShape(append([]int{len(pictures)}, input.Shape...)...), tensor.WithBacking(x))
	return must(data.Match(must(data.FromTensors([]tensor.Tensor{all}, nil)), []data.Field{input}))
}

// readAll returns each input of a source, for all its samples.
func readAll(source data.Source) (fields []data.Field, x [][]float32) {
	fields, _ = source.Fields()
	indices := make([]int, source.Len())
	for i := range indices {
		indices[i] = i
	}
	x = data.Buffers(fields, len(indices))
	check(source.Read(indices, x, nil))
	return fields, x
}
