package oracle

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// The Python environments that ../shared/peers/setup.sh installs.
const (
	Runtimes   = "rt"    // Keras 3, LiteRT, TFLite Micro, ONNX Runtime
	TensorFlow = "tf"    // Keras 2, QuantizeML, TFMOT
	Torch      = "torch" // PyTorch, torchvision
)

// The Python environments that .ci/run installs.
const (
	K210 = "k210" // nncase 1.9
	Vela = "vela" // Arm's compiler for Ethos-U
)

// Root returns the path of a file in the module.
func Root(elem ...string) string {
	_, self, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(self), "..", "..", filepath.Join(elem...))
}

// Corpus returns the path of a file in ../shared/corpus.
func Corpus(t testing.TB, name string) string {
	t.Helper()
	path := Root("..", "shared", "corpus", name)
	if _, err := os.Stat(path); err != nil {
		absent(t, "the test corpus", err)
	}
	return path
}

// Python runs a script in one of the environments under $QAT_PEERS, which
// defaults to .peers in the module, and returns what it printed.
func Python(t testing.TB, environment, script string, args ...string) []byte {
	t.Helper()
	python := filepath.Join(cmp.Or(os.Getenv("QAT_PEERS"), Root(".peers")), environment, "bin", "python")
	t.Setenv("KERAS_BACKEND", "jax")
	if environment == TensorFlow {
		t.Setenv("KERAS_BACKEND", "tensorflow")
		t.Setenv("TF_USE_LEGACY_KERAS", "1")
	}
	return Run(t, python, append([]string{"-B", script}, args...)...)
}

// Run runs a program, which must succeed, and returns its standard output.
func Run(t testing.TB, program string, args ...string) []byte {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		absent(t, program, err)
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", cmd, err, out, &stderr)
	}
	return out
}

func absent(t testing.TB, what string, err error) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("CI needs %s: %v", what, err)
	}
	t.Skipf("needs %s: %v", what, err)
}
