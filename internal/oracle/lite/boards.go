package lite

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"gorgonia.org/tensor"
)

// Boards returns the programs in the folder $QAT_BOARDS, if that is set. Each is a
// build of TFLite Micro with other kernels, and is called as
//
//	PROGRAM MODEL INPUTS OUTPUTS
//
// INPUTS has the bytes of each input in turn, sample after sample. The program
// writes OUTPUTS alike.
func Boards(t testing.TB) (programs []string) {
	t.Helper()
	dir := os.Getenv("QAT_BOARDS")
	if dir != "" {
		programs, _ = filepath.Glob(filepath.Join(dir, "*")) // a bad pattern gives none
		if len(programs) == 0 {
			t.Fatalf("QAT_BOARDS: found no program in %s", dir)
		}
	}
	return programs
}

// OnBoard runs a job with one of [Boards], and returns an error unless it gives the wanted outputs.
func OnBoard(t testing.TB, program string, job Job, want []tensor.Tensor) error {
	t.Helper()
	dir := t.TempDir()
	defer os.RemoveAll(dir) //nolint:errcheck // a sweep makes thousands, and the test removes what is left
	model, inputs, outputs := filepath.Join(dir, "model"), filepath.Join(dir, "x"), filepath.Join(dir, "y")
	for path, data := range map[string][]byte{model: job.File, inputs: bySample(job.Inputs)} {
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute) // some abort by looping
	defer cancel()
	if printed, err := exec.CommandContext(ctx, program, model, inputs, outputs).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %.200q", err, printed)
	}
	got, err := os.ReadFile(outputs)
	if err == nil && !bytes.Equal(got, bySample(want)) {
		return fmt.Errorf("its %d bytes of output differ from those wanted", len(got))
	}
	return err
}

func bySample(batches []tensor.Tensor) (data []byte) {
	samples := batches[0].Shape()[0]
	for i := range samples {
		for _, batch := range batches {
			raw := tensor.Materialize(batch).(*tensor.Dense).Raw
			data = append(data, raw[i*len(raw)/samples:][:len(raw)/samples]...)
		}
	}
	return data
}
