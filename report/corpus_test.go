package report_test

import (
	"flag"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/report"
	"github.com/go-qat/qat/train/data"
)

var long = flag.Bool("long", false, "report on the whole corpus, and not only on its sequence models and one of images")

func TestReportOnRealModels(t *testing.T) {
	ops := map[string]string{
		"traffic_gru": "Recurrent", "smog_bilstm": "Recurrent",
		"solar_attention": "Attention", "ncf_embedding": "Lookup",
	}
	for _, golden := range sure(filepath.Glob(oracle.Corpus(t, "keras") + "/*.golden.npz")) {
		stem := strings.TrimSuffix(golden, ".golden.npz")
		name := filepath.Base(stem)
		if ops[name] == "" && name != "mini_xception" && !*long {
			continue
		}
		t.Run(name, func(t *testing.T) {
			set := sure(data.Open(golden))
			defer func() { sure(0, set.Close()) }()
			files := sure(filepath.Glob(stem + ".*"))
			path := slices.DeleteFunc(files, func(path string) bool { return path == golden })[0]
			m, err := keras.Load(path)
			if err != nil { // its shape is open
				inputs, _ := set.Train.Fields()
				m = sure(keras.Load(path, keras.Options{InputShapes: [][]int{inputs[0].Shape}}))
			}
			q := calibrated(t, m, quantizers.Config{}, set.Train)
			r := sure(report.New(t.Context(), q, unlabelled{set.Train}, report.Options{Float: m}))
			// Every model of the corpus keeps about 20 dB, and its last layer must say so too.
			last := r.Layers[len(r.Layers)-1]
			scores := last
			if last.Op == "Softmax" {
				scores = r.Layers[last.Inputs[0]]
			}
			if r.Error <= 0 || scores.Cumulative > 0.15 || last.Cumulative <= 0 || last.Cumulative > 0.3 {
				t.Errorf("want a small error at the output:\n%v", r)
			}
			i := slices.IndexFunc(r.Layers, func(l *report.Layer) bool { return l.Op == ops[name] })
			if ops[name] != "" && (i < 0 || r.Layers[i].WeightBytes+r.Layers[i].MACs == 0) {
				t.Errorf("want the cost of a layer of op %s:\n%v", ops[name], r)
			}
			page := r.HTML()
			if strings.Contains(page, "NaN") || !strings.HasSuffix(page, "</html>\n") {
				t.Error("the page is not whole")
			}
		})
	}
}

// unlabelled hides the targets of a source, since those of a golden are outputs and no labels.
type unlabelled struct{ data.Source }

func (u unlabelled) Fields() (inputs, targets []data.Field) {
	inputs, _ = u.Source.Fields()
	return inputs, nil
}

func (u unlabelled) Read(indices []int, x, _ [][]float32) error {
	return u.Source.Read(indices, x, nil)
}
