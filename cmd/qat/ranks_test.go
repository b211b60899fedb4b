//go:build mpi

package main

import (
	"encoding/json"
	"errors"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-qat/qat/internal/launch"
	"github.com/go-qat/qat/internal/oracle"
)

func TestRanks(t *testing.T) {
	model, data := oracle.Root("testdata", "fashion.keras"), oracle.Root("testdata", "fashion.npz")
	site := must(launch.NewSite(must(exec.LookPath("qat")), model, data))
	t.Cleanup(func() { must(0, os.RemoveAll(site.Folder)) })
	command := func(ranks int, args ...string) *exec.Cmd {
		common := []string{"train", "fashion.keras", "--data", "fashion.npz", "--json", "-o", "m.tflite"}
		return site.Command(t.Context(), ranks, append(common, args...)...)
	}
	accuracy := func(cmd *exec.Cmd) (float64, string) {
		var printed strings.Builder
		var result struct{ Accuracy float64 }
		cmd.Stderr = &printed
		out, err := cmd.Output()
		if err := errors.Join(err, json.Unmarshal(out, &result)); err != nil {
			t.Fatalf("want one JSON object, got %v\n%s%s", err, out, &printed)
		}
		return result.Accuracy, printed.String()
	}
	once := func(printed, words string) {
		t.Helper()
		if strings.Count(printed, words) != 1 {
			t.Errorf("want %q once, got\n%s", words, printed)
		}
	}

	// Three ranks begin, and two finish.
	run := []string{"--epochs", "5", "--checkpoint", "run", "--log", "run", "--resume"}
	once(interrupt(t, command(3, run...)), "epoch 1/5")
	got, printed := accuracy(command(2, run...))
	once(printed, "resuming at step")
	once(printed, "wrote m.tflite")
	once(string(must(os.ReadFile(filepath.Join(site.Folder, "run", "history.csv")))), "\n5,")
	// Rounding sends training down another path. The bound is two standard errors on 1000 samples.
	want, _ := accuracy(command(1, "--epochs", "5"))
	if math.Abs(got-want) > 0.02 {
		t.Errorf("want the accuracy %v of one process, got %v", want, got)
	}

	out, _ := command(3, "--epochs", "0").CombinedOutput()
	once(string(out), "qat: --epochs: want at least 1")
	once(string(out), `"kind":"usage"`)
	out, _ = site.Command(t.Context(), 2, "inspect", "fashion.keras").CombinedOutput()
	once(string(out), "only train shares its work")
}
