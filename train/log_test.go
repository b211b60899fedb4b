package train

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/train/internal/toy"
)

// TestLogs logs a run that gets ahead of its checkpoint, as a killed one does,
// and is resumed. The logs must be those of an unbroken run.
func TestLogs(t *testing.T) {
	set, m, logs := toy.Data(t, 90), toy.Model(t, 8), t.TempDir()
	wantTable := "epoch,loss,val_accuracy,val_auc,val_f1,val_loss,val_precision,val_recall\n"
	wantScalars := map[string][][2]float32{}
	o := resumable("")
	o.Callbacks = []Callback{func(p *Progress) error {
		scalars := map[string]float64{"loss": p.Loss, "learning_rate": p.LearningRate}
		e := p.Finished
		if e != nil {
			v := e.Validation
			wantTable += fmt.Sprintf("%d,%v,%v,%v,%v,%v,%v,%v\n",
				p.Epoch, e.Loss, v["accuracy"], v["auc"], v["f1"], v["loss"], v["precision"], v["recall"])
			scalars["epoch/loss"] = e.Loss
			for name, v := range e.Validation {
				scalars["validation/"+name] = v
			}
		}
		for tag, v := range scalars {
			if !p.First {
				wantScalars[tag] = append(wantScalars[tag], [2]float32{float32(p.Step), float32(v)})
			}
		}
		return nil
	}}
	fitBits(t, cloneOf(t, m), set, o)

	loggers := []Callback{CSVLogger(filepath.Join(logs, "history.csv")), TensorBoard(logs)}
	o.Callbacks = loggers
	_, err := fitUntil(t, 12, cloneOf(t, m), set, o)
	wantFailure(t, err, "canceled")
	folder, _ := halfDone(t, m, set)
	o.Checkpoint, o.Resume = folder, true
	fitBits(t, cloneOf(t, m), set, o)

	if got, err := os.ReadFile(filepath.Join(logs, "history.csv")); string(got) != wantTable {
		t.Errorf("want the table\n%sgot (%v)\n%s", wantTable, err, got)
	}
	var got map[string][][2]float32
	toy.Check(t, json.Unmarshal(oracle.Python(t, oracle.TensorFlow, "testdata/read_events.py", logs), &got))
	if !reflect.DeepEqual(got, wantScalars) {
		t.Errorf("want the scalars\n%v\ngot\n%v", wantScalars, got)
	}
}

func TestLogFailsBeforeTraining(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	toy.Check(t, os.WriteFile(file, nil, 0o644))
	for _, logger := range []Callback{CSVLogger(filepath.Join(file, "history.csv")), TensorBoard(file)} {
		m := toy.Model(t, 8)
		before := toy.Weights(m)
		_, err := Fit(t.Context(), m, toy.Data(t, 20), Options{Callbacks: []Callback{logger}})
		wantFailure(t, err, file)
		if toy.Distance(before, toy.Weights(m)) != 0 {
			t.Error("a step was taken")
		}
	}
}
