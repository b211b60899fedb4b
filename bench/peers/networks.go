package main

import (
	"cmp"
	"os"
	"path/filepath"
)

// A network is one that a script writes, with seeded weights.
type network struct {
	batch     string
	extension string // if it is not .h5
	// peers are those of a network of make_large.py. They quantize it if any can, and else train it in float.
	peers []string
}

var quantizing = []string{"tf-tfmot", "torch-qat", "tf-tfmot+xla"}

var networks = map[string]network{
	"resnet8":      {batch: "64"},
	"dscnn":        {batch: "64"},
	"mobilenet_v1": {batch: "64"},
	"autoencoder":  {batch: "64"},
	"mobilenet_v2": {batch: "32"},
	"resnet_wide":  {batch: "32"},
	"detector":     {batch: "16", peers: quantizing},
	"unet":         {batch: "2", peers: quantizing},
	"resnet50":     {batch: "64", peers: quantizing},
	"transformer":  {batch: "32", peers: []string{"torch-float", "torch-bf16", "tf-float", "tf-float+xla"}},
	"audio":        {batch: "64", extension: ".keras", peers: []string{"tf-float", "tf-float+xla"}},
}

// networkFile returns the file of a network, which it writes if need be.
func networkFile(name string) string {
	n := networks[name]
	writer := script("make_models.py")
	if n.peers != nil {
		writer = "bench/peers/make_large.py"
	}
	path := work(name + cmp.Or(n.extension, ".h5"))
	if _, err := os.Stat(path); err != nil {
		python("tf", writer, filepath.Dir(path), name)
	}
	return path
}

// trainOurs times qat's training steps on a network.
func trainOurs(name string, flags ...string) result {
	return bench(append([]string{networkFile(name), "--train", "--batch-size", networks[name].batch}, flags...)...)
}

func withBatch(name string) string { return name + ", batch " + networks[name].batch }
