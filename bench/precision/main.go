// Command precision sets qat's calibration beside TensorFlow's converter and
// ONNX Runtime's quantizer on published models, and trains a detector at 4 bits
// without labels.
//
//	go run ./bench/precision
//
// It needs ../shared, and installs the peers if they are absent. Their outputs are
// kept in -cache, so a second run does only our side; delete that folder to
// renew them. -tables and -models pick what to run.
package main

import (
	"bytes"
	"cmp"
	"flag"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/go-qat/qat/internal/npy"
)

var (
	shared  = flag.String("shared", "../shared", "the folder with the models and their data")
	envs    = flag.String("envs", cmp.Or(os.Getenv("QAT_PEERS"), ".peers"), "the folder of the Python environments")
	cache   = flag.String("cache", defaultCache(), "the folder that keeps the peers' outputs")
	tables  = flag.String("tables", "int8", "the tables to print, of int8, defaults and detector")
	pattern = flag.String("models", "", "a regular expression that picks models by their files' names")
	samples = flag.Int("samples", 64, "the most samples to calibrate on, and the most to score on")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	byName := map[string]func(){"int8": int8Table, "defaults": defaultsTable, "detector": detectorTable}
	for name := range strings.SplitSeq(*tables, ",") {
		table, ok := byName[name]
		if !ok {
			log.Fatalf("unknown table %q: want int8, defaults or detector", name)
		}
		table()
	}
}

func defaultCache() string {
	folder, err := os.UserCacheDir()
	if err != nil {
		folder = os.TempDir()
	}
	return filepath.Join(folder, "qat-precision")
}

var install = sync.OnceFunc(func() { output("env", "QAT_PEERS="+*envs, "scripts/install-oracles", "precision") })

// python runs a script of this folder, and returns what it prints.
func python(script string, args ...string) string {
	install()
	return output(filepath.Join(*envs, "tf/bin/python"), append([]string{"bench/precision/" + script}, args...)...)
}

func output(program string, args ...string) string {
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		log.Fatalf("%v: %v\n%s", cmd, err, &stderr)
	}
	return string(out)
}

func writeArrays(path string, arrays map[string]npy.Array) {
	check(os.MkdirAll(filepath.Dir(path), 0o755))
	file := must(os.Create(path))
	check(npy.Write(file, arrays))
	check(file.Close())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
