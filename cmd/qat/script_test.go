package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"qat": main}) }

// TestScripts runs testdata/script. $MODEL and $DATA are a trained model and its
// data, and $ROOT is the module.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Setenv("ROOT", oracle.Root())
			env.Setenv("MODEL", oracle.Root("testdata", "fashion.keras"))
			env.Setenv("DATA", oracle.Root("testdata", "fashion.npz"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "between": between, "arrays": arrays, "truncate": truncate,
			"newmodel": newModel, "only": only, "outputs": printOutputs,
		},
	})
}

// exits STATUS PROGRAM ARGS... runs a program that must fail with the status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("want exit status %s, got %v", args[0], err)
	}
}

// between KEY.KEY LOW HIGH checks a number in the one JSON object on standard output.
func between(ts *testscript.TestScript, _ bool, args []string) {
	var value any
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &value))
	for key := range strings.SplitSeq(args[0], ".") {
		value = value.(map[string]any)[key]
	}
	x, ok := value.(float64)
	if !ok || x < must(strconv.ParseFloat(args[1], 64)) || x > must(strconv.ParseFloat(args[2], 64)) {
		ts.Fatalf("%s: want %s to %s, got %v", args[0], args[1], args[2], value)
	}
}

// arrays FILE prints the name, type and shape of each array in an .npz file.
func arrays(ts *testscript.TestScript, _ bool, args []string) {
	for name, a := range must(npy.ReadFile(ts.MkAbs(args[0]))) {
		kind, _, err := a.Encode()
		ts.Check(err)
		must(ts.Stdout().Write([]byte(name + " " + kind.String() + " " + npy.FormatShape(a.Shape) + "\n")))
	}
}

// outputs FILE prints the outputs in an .npz file of predictions.
func printOutputs(ts *testscript.TestScript, _ bool, args []string) {
	must(fmt.Fprintln(ts.Stdout(), must(npy.ReadFile(ts.MkAbs(args[0])))["y"].Data.([]float32)))
}

// truncate FROM TO copies the first half of a file.
func truncate(ts *testscript.TestScript, _ bool, args []string) {
	data := ts.ReadFile(args[0])
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(data[:len(data)/2]), 0o600))
}

// newmodel FILE CLASSES SIZE... saves an untrained classifier for inputs of that shape, or with 1 a regression.
func newModel(ts *testscript.TestScript, _ bool, args []string) {
	var sizes []int
	for _, arg := range args[1:] {
		sizes = append(sizes, must(strconv.Atoi(arg)))
	}
	head := &layers.Dense{Units: sizes[0]}
	if head.Units > 1 {
		head.Activation = "softmax"
	}
	m := must(layers.Sequential(layers.Input(sizes[1:]...),
		&layers.Flatten{}, &layers.Dense{Units: 32, Activation: "relu"}, head))
	ts.Check(keras.Save(m, ts.MkAbs(args[0])))
}

// only NAME... checks that the working folder holds just these, in order.
func only(ts *testscript.TestScript, _ bool, args []string) {
	var names []string
	for _, entry := range must(os.ReadDir(ts.MkAbs("."))) {
		if entry.Name() != ".tmp" {
			names = append(names, entry.Name())
		}
	}
	if strings.Join(names, " ") != strings.Join(args, " ") {
		ts.Fatalf("want the files %v, got %v", args, names)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestInterruptLeavesNoFile(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a process cannot be sent Ctrl-C")
	}
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "qat", "train", oracle.Root("testdata", "fashion.keras"),
		"--data", oracle.Root("testdata", "fashion.npz"), "--epochs", "1000", "-o", filepath.Join(dir, "m.tflite"))
	lines := bufio.NewScanner(must(cmd.StderrPipe()))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	last, sent := "", false
	for lines.Scan() {
		last = lines.Text()
		if !sent && strings.HasPrefix(last, "epoch") {
			sent = cmd.Process.Signal(os.Interrupt) == nil
		}
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 1 || !strings.Contains(last, "interrupted") {
		t.Errorf("want status 1 and word of the interruption, got %v and %q", err, last)
	}
	left := must(os.ReadDir(dir))
	if len(left) > 0 {
		t.Errorf("left behind %v", left)
	}
}
