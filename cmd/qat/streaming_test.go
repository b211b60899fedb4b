package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/layers"
)

func TestAStreamThatRemembersIsScored(t *testing.T) {
	model, data := filepath.Join(t.TempDir(), "gru.keras"), oracle.Root("testdata", "fashion.npz")
	must(0, os.WriteFile(model, kerasFile(
		layers.Input(28, 28), &layers.Rescaling{Scale: 1.0 / 255},
		layers.Named("cell", &layers.GRU{Recurrence: layers.Recurrence{Units: 16}}),
		&layers.Dense{Units: 10, Activation: "softmax"},
	), 0o600))
	source := filepath.Join(t.TempDir(), "gru.c")
	r := runJob(t, "train", model, data, "--epochs", "3", "--learning-rate", "0.02", "--streaming", "-o", source)
	if r.Stream == nil || r.Stream.Accuracy >= r.Accuracy {
		t.Errorf("want the stream below the windows' accuracy of %v, got %+v", r.Accuracy, r.Stream)
	}
	header := must(os.ReadFile(strings.TrimSuffix(source, "c") + "h"))
	if !strings.Contains(string(header), "The layer cell sees what came before a window") {
		t.Errorf("the header does not say when to reset:\n%s", header)
	}
}

func TestAnUnnamedStateIsPointedOut(t *testing.T) {
	model, data := sharedCase(t, "published/dtln_1.onnx"), sharedCase(t, "data/dtln.npz")
	printed := qat(t, "convert", model, "--data", data, "--activation-bits", "8", "-o", filepath.Join(t.TempDir(), "m.npz"))
	if !strings.Contains(printed, "--state input_3=tf_op_layer_stack_2") {
		t.Errorf("got no word of --state in:\n%s", printed)
	}
}
