//go:build k210sdk

package kmodel

import (
	"bytes"
	"flag"
	"path/filepath"
	"slices"
	"testing"

	"github.com/go-qat/qat/internal/oracle"
)

var sdk = flag.String("sdk", "", "the absolute path of a checkout of kendryte-standalone-sdk")

func init() { checkRuntime = checkSDK }

// onBoard returns what the SDK's runtime gives for each input of each job.
func onBoard(t *testing.T, jobs []job) [][][]byte {
	t.Helper()
	if *sdk == "" {
		t.Fatal("want the flag -sdk, with a checkout of kendryte-standalone-sdk")
	}
	library := filepath.Join(t.TempDir(), "board.so")
	args := []string{"-shared", "-fPIC", "-O1", "-ffp-contract=off", "-w", "-o", library, "testdata/board.c", "-lm"}
	for _, folder := range []string{"drivers", "drivers/include", "bsp/include", "nncase/include"} {
		args = append(args, "-I", filepath.Join(*sdk, "lib", folder))
	}
	oracle.Run(t, "gcc", args...)
	return ask(t, "testdata/board.py", jobs, library)
}

// checkSDK runs each file on noise, and wants the very floats of our emulator.
func checkSDK(t *testing.T, files map[string][]byte) {
	t.Helper()
	var jobs []job
	for name, data := range files {
		jobs = append(jobs, job{name, data, [][]byte{noise(must(Parse(data)))}})
	}
	for i, answer := range onBoard(t, jobs) {
		ours := must(newMachine(must(Parse(jobs[i].File))).Run(jobs[i].Inputs[0]))
		if !bytes.Equal(answer[0], slices.Concat(ours...)) {
			t.Errorf("%s: the SDK gives other outputs", jobs[i].Name)
		}
	}
	t.Logf("%d whole files", len(jobs))
}

// A tie can move a code, so this compares the classes.
func TestSDKClassifiesDigitsAsWeDo(t *testing.T) {
	j := job{File: corpus(t, "mnist")}
	for _, d := range slices.Concat(scikitDigits(), mnistDigits()) {
		j.Inputs = append(j.Inputs, d.pixels)
	}
	m := newMachine(must(Parse(j.File)))
	for i, y := range onBoard(t, []job{j})[0] {
		got, want := largest(reals(must(m.Run(j.Inputs[i]))[0])), largest(reals(y))
		if got != want {
			t.Errorf("image %d: got a %d, and the SDK a %d", i, got, want)
		}
	}
}
