// Small runs a frozen model and links nothing that training needs. Build it with
//
//	go build -tags notensor -ldflags='-s -w' ./examples/small
//
// It takes a .tflite or .npz file that has one input and one output, reads a
// sample from standard input as a JSON list of numbers, and prints the result.
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/go-qat/qat/convert/npz"
	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/integer"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: small MODEL < sample.json")
	}
	if err := run(os.Args[1], os.Stdin, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(path string, in io.Reader, out io.Writer) error {
	model, err := open(path)
	if err != nil {
		return err
	}
	if len(model.Inputs) != 1 || len(model.Outputs) != 1 {
		return fmt.Errorf("%s: want one input and one output, got %d and %d",
			path, len(model.Inputs), len(model.Outputs))
	}
	engine, err := integer.NewEngine(model)
	if err != nil {
		return err
	}
	var sample []float32
	if err := json.NewDecoder(in).Decode(&sample); err != nil {
		return fmt.Errorf("reading the sample: %w", err)
	}
	session := engine.NewSession()
	if err := session.SetInput(0, sample); err != nil {
		return err
	}
	session.Run()
	result := make([]float32, model.Outputs[0].Size())
	if err := session.ReadOutput(0, result); err != nil {
		return err
	}
	return json.NewEncoder(out).Encode(result)
}

// open calls a format's own reader, since package convert links the training code too.
func open(path string) (*integer.Model, error) {
	if filepath.Ext(path) == ".npz" {
		return npz.Read(path)
	}
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return tflite.Read(file)
}
