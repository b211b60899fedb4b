package train

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/naming"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
	"github.com/go-qat/qat/train/losses"
)

// settings put into words all that decides a run's result, so that a difference
// between two runs can be named. The most telling come first.
type settings []setting

type setting struct{ Name, Value string }

func (s *settings) add(name string, value any) { *s = append(*s, setting{name, fmt.Sprint(value)}) }

// comparedSamples is how many samples stand for the data's content.
const comparedSamples = 16

// anyValue is the value of a setting that equals any other.
const anyValue = "random"

const savedLossSetting, axesSetting = "the model's saved loss", "the use of a binary point for each channel"

func describe(m *layers.Model, source data.Source, o Options) (settings, error) {
	var s settings
	s.addModel(m)

	inputs, targets := source.Fields()
	s.add("the number of samples", source.Len())
	// A source that augments at random gives other values at each reading.
	var digests [2][2]string
	indices := spaced(source.Len(), comparedSamples)
	x, y := data.Buffers(inputs, len(indices)), data.Buffers(targets, len(indices))
	for i := range digests {
		if err := source.Read(indices, x, y); err != nil {
			return nil, err
		}
		digests[i] = [2]string{digest(x), digest(y)}
	}
	for i, name := range []string{"the data's content or scale", "the data's labels"} {
		if digests[0][i] != digests[1][i] {
			digests[0][i] = anyValue
		}
		s.add(name, digests[0][i])
	}
	weights := data.Weights(source)
	if weights != nil && o.SampleWeights == nil {
		s.add("the data's weights", optionText(weights))
	}
	if o.Loss == "" && o.Losses == nil {
		s.add(savedLossSetting, jsonText(m.Compiled.Losses))
	}
	if o.updateRules != (updateRules{}) {
		s.add("the saved optimizer", optionText(o.updateRules))
	}

	if o.rateIsDefault {
		o.LearningRate = 0 // it follows from the weights, which a run changes
	}
	for f, field := range reflect.ValueOf(o).Fields() {
		if f.IsExported() && f.Tag.Get("resume") != "free" {
			s.add(strings.ReplaceAll(naming.SnakeCase(f.Name), "_", " "), optionText(field.Interface()))
		}
	}
	return s, nil
}

func (s *settings) addModel(m *layers.Model) {
	layers.Walk(m.Network(), func(l layers.Layer) {
		if _, ok := l.(*layers.Network); ok {
			return
		}
		name, config := fmt.Sprintf("layer %q", l.Common().Name), layers.Config(l)
		s.add(name, layers.Class(l))
		for _, key := range slices.Sorted(maps.Keys(config)) {
			_, inner := config[key].(layers.Layer)
			if !inner {
				s.add(key+" of "+name, jsonText(config[key]))
			}
		}
	})
	for _, b := range plans.Float(m).Blocks {
		var inputs []string
		for _, v := range b.In {
			inputs = append(inputs, v.Name)
		}
		s.add(fmt.Sprintf("the input of %q", b.Out.Name), inputs)
	}
	c := m.Quantization()
	if c != nil {
		for name, layer := range c.Layers {
			layer.PerAxis = false
			c.Layers[name] = layer
		}
	}
	s.add("the quantization", jsonText(c))
	s.add(axesSetting, c != nil && perAxis(m))
}

func jsonText(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func optionText(value any) string {
	switch value := value.(type) {
	case Schedule:
		return fmt.Sprintf("%.4g",
			[]float64{value(0), value(0.01), value(0.1), value(0.3), value(0.5), value(0.7), value(0.9), value(0.99)})
	case []float32:
		return fmt.Sprintf("%d values with %s", len(value), digest([][]float32{value}))
	case data.Augmentation:
		if !value.Gain && value.Noise == nil { // as stored checkpoints spell it
			return fmt.Sprintf("{Flip:%t Shift:%t}", value.Flip, value.Shift)
		}
	case Adam, SGD, lamb, adafactor:
		return fmt.Sprintf("%T%+[1]v", value)
	case *elementRule:
		saved := value.saved
		saved.Iterations = 0 // a run moves it
		return jsonText(saved)
	case Optimizer: // one's own may hold addresses, as may losses and functions
		return fmt.Sprintf("%T", value)
	case []losses.Loss:
		return fmt.Sprint(len(value))
	case func(x, y [][]float32, rng *rand.Rand):
		return fmt.Sprint(value != nil)
	}
	return fmt.Sprintf("%+v", value)
}

func digest(all [][]float32) string {
	h := fnv.New64a()
	for _, values := range all {
		h.Write(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), 4*len(values)))
	}
	return fmt.Sprintf("checksum %016x", h.Sum64())
}

// compare names the first setting that differs between s, which were found
// here, and others, which were found there.
func (s settings) compare(others settings, here, there string) error {
	ours, theirs := s.byName(), others.byName()
	for _, item := range slices.Concat(s, others) {
		a, b := ours[item.Name], theirs[item.Name]
		if a != b && a != anyValue && b != anyValue && (a != "" || !isUnset(b)) {
			return fmt.Errorf("%s differs: %s in %s, %s in %s",
				item.Name, cmp.Or(a, "none"), here, cmp.Or(b, "none"), there)
		}
	}
	return nil
}

// isUnset reports whether a value is its type's zero. A setting that an earlier
// release did not have counts as that.
func isUnset(value string) bool {
	return slices.Contains([]string{"0", "false", "null", "<nil>", "[]", `""`}, value)
}

func (s settings) byName() map[string]string {
	values := map[string]string{}
	for _, item := range s {
		values[item.Name] += item.Value
	}
	return values
}

// checkTeam fails unless every rank has rank 0's settings. They must also have
// its kernels, or their weights would drift apart by rounding.
func (s settings) checkTeam(weights string, o Options) error {
	s = slices.Clone(s)
	s.add("the model's weights", weights)
	s.add("the use of checkpoints", o.Checkpoint != "")
	s.add("the instruction set (choose one with QAT_KERNELS)", kernel.Path())
	encoded, err := encode(s)
	var first settings
	if err = cmp.Or(err, decode(o.Team.Broadcast(0, encoded), &first)); err == nil {
		err = first.compare(s, "rank 0", fmt.Sprint("rank ", o.Team.Rank()))
	}
	return shareError(o.Team, err)
}
