package oracle

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// The Python environments that scripts/install-oracles makes.
const (
	Runtimes   = "rt"    // Keras 3, LiteRT, TFLite Micro, ONNX Runtime, qonnx, hls4ml
	TensorFlow = "tf"    // Keras 2, QuantizeML, TFMOT
	Torch      = "torch" // PyTorch, torchvision
	K210       = "k210"  // nncase 1.9
	Vela       = "vela"  // Arm's compiler for Ethos-U
)

// root is found at the start, while a test is still in its package's folder.
var root = findRoot()

// findRoot returns the nearest folder at or above the working directory that has a go.mod file.
func findRoot() string {
	dir, _ := os.Getwd() // without one, no file of the module is found
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return dir
}

// Root returns the path of a file in the module.
func Root(elem ...string) string { return filepath.Join(root, filepath.Join(elem...)) }

// Corpus returns the path of a file in ../shared/corpus, which holds real models and data that are
// not ours to distribute. Without ../shared the test is skipped, even in CI.
func Corpus(t testing.TB, name string) string {
	t.Helper()
	if _, err := os.Stat(Root("..", "shared")); err != nil {
		t.Skipf("needs the test corpus: %v", err)
	}
	path := Root("..", "shared", "corpus", name)
	if _, err := os.Stat(path); err != nil {
		absent(t, "a file of the test corpus", err)
	}
	return path
}

// Python runs a script in one of the environments under $QAT_PEERS, which
// defaults to .peers in the module, and returns what it printed.
func Python(t testing.TB, environment, script string, args ...string) []byte {
	t.Helper()
	python := filepath.Join(cmp.Or(os.Getenv("QAT_PEERS"), Root(".peers")), environment, "bin", "python")
	settings := []string{"KERAS_BACKEND=jax", "PYTHONDONTWRITEBYTECODE=1"}
	if environment == TensorFlow {
		settings = append(settings, "KERAS_BACKEND=tensorflow", "TF_USE_LEGACY_KERAS=1")
	}
	// These two are installed without bytecode, and compiling is most of the time that they take to start.
	if cache, err := os.UserCacheDir(); err == nil && (environment == Runtimes || environment == TensorFlow) {
		cache = filepath.Join(cache, "qat-oracles")
		settings = append(settings, "PYTHONDONTWRITEBYTECODE=", "PYTHONPYCACHEPREFIX="+cache)
	}
	return run(t, settings, python, append([]string{script}, args...)...)
}

// Run runs a program, which must succeed, and returns its standard output.
func Run(t testing.TB, program string, args ...string) []byte {
	t.Helper()
	return run(t, nil, program, args...)
}

// run is [Run] with more variables in the program's environment.
func run(t testing.TB, settings []string, program string, args ...string) []byte {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		absent(t, program, err)
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), settings...), &stderr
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
