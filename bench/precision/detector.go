package main

import (
	"archive/zip"
	"context"
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// A row of the detector's output is a box, its confidence from 0 to 100, and the score of its one class: people.
const (
	rowSize    = 6
	confidence = 4
	confident  = 50
)

// detectorTable scores YOLOv5 with 4-bit weights, calibrated only and trained without labels.
func detectorTable() {
	s := &subject{path: filepath.Join(*shared, "cases/published/seeed_yolov5.tflite")}
	s.model = must(load(s.path))
	inputs := train.PortsOf(s.model).Inputs
	s.calibration, s.test = inputsByModel[s.stem()](inputs)

	fmt.Printf("\n### %s with 4-bit weights, on %d other pictures\n\n", s.name(), s.test.Len())
	fmt.Print("| Model | F1 against float | mAP | mAP at 0.5 |\n|---|--:|--:|--:|\n")
	float := s.outputs(s.model)[0]
	score := func(name string, m *layers.Model) {
		rows := s.outputs(m)[0]
		mean, atHalf := averagePrecision(rows, inputs[0].Grid()[0])
		fmt.Printf("| %s | %.3f | %.3f | %.3f |\n", name, f1(float, rows), mean, atHalf)
	}
	config := quantizers.Config{WeightBits: 4}
	score("float", s.model)
	fitted, _ := train.HoldOut(s.calibration) // as both commands do
	q := must(layers.Quantize(s.model, config))
	must(0, train.Calibrate(context.Background(), q, fitted))
	score("calibrated", q)
	q = must(layers.Quantize(s.model, config))
	options := train.Options{Epochs: 5} // as qat train has it
	history := must(train.Fit(context.Background(), q, &data.Set{Train: s.calibration}, options))
	score("trained", q)
	if history.Reverted {
		fmt.Print("\nTraining did not help, so it left the model as calibrated.\n")
	}
}

// f1 compares the confident boxes of two models, anchor by anchor.
func f1(want, got []float32) float64 {
	var both, one float64
	for i := confidence; i < len(want); i += rowSize {
		switch a, b := want[i] > confident, got[i] > confident; {
		case a && b:
			both++
		case a || b:
			one++
		}
	}
	return 2 * both / (2*both + one)
}

// averagePrecision scores the rows of all test pictures against COCO's people, by pycocotools.
func averagePrecision(rows []float32, side int) (mean, atHalf float64) {
	archive := must(zip.OpenReader(dataPath("coco256.zip")))
	paths := cocoPaths(archive)[cocoTraining:]
	check(archive.Close())
	byPicture, size := map[string]npy.Array{}, len(rows)/len(paths)
	for i, path := range paths {
		byPicture[path] = npy.Array{Shape: []int{size / rowSize, rowSize}, Data: rows[i*size:][:size]}
	}
	file := filepath.Join(*cache, "detections.npz")
	writeArrays(file, byPicture)
	must(fmt.Sscan(python("coco_map.py", dataPath("coco256.zip"), file, strconv.Itoa(side)), &mean, &atHalf))
	return mean, atHalf
}
