package keras

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-qat/qat/layers"
)

// qkerasClasses lists the layers of QKeras that are Keras's with quantizers.
var qkerasClasses = []string{
	"QDense", "QConv1D", "QConv2D", "QDepthwiseConv2D", "QSeparableConv1D", "QSeparableConv2D", "QActivation",
}

// A qkerasQuantizer is a quantized_bits or a quantized_relu.
type qkerasQuantizer struct {
	bits  int
	grid  layers.FakeQuant
	alpha string // "auto" or "auto_po2" if the step follows the weights
}

var qkerasCall = regexp.MustCompile(`^(quantized_\w+|binary|ternary|stochastic_\w+|bernoulli)(?:\((.*)\))?$`)

// qkerasParameters lists the positional parameters of each quantizer.
var qkerasParameters = map[string][]string{
	"quantized_bits": {"bits", "integer", "symmetric", "keep_negative", "alpha"},
	"quantized_relu": {"bits", "integer", "use_sigmoid", "negative_slope"},
}

// parseQKeras reads a quantizer as an object, or as text such as
// "quantized_relu(4, 2)". It returns no class for anything else.
func parseQKeras(value any) (class string, config object) {
	text, _ := value.(string)
	match := qkerasCall.FindStringSubmatch(strings.ReplaceAll(cmp.Or(text, asObject(value).text("class_name")), " ", ""))
	if match == nil {
		return "", nil
	}
	if text == "" {
		return match[1], asObject(value).object("config")
	}
	config = object{}
	for i, argument := range strings.FieldsFunc(match[2], func(r rune) bool { return r == ',' }) {
		key, value, named := strings.Cut(argument, "=")
		if parameters := qkerasParameters[match[1]]; !named && i < len(parameters) {
			key, value = parameters[i], argument
		}
		if n, err := strconv.ParseFloat(strings.NewReplacer("True", "1", "False", "0").Replace(value), 64); err == nil {
			config[key] = n
		} else if value != "None" {
			config[key] = strings.Trim(value, `'"`)
		}
	}
	return match[1], config
}

func newQKerasQuantizer(class string, config object) (q qkerasQuantizer, err error) {
	if qkerasParameters[class] == nil {
		return q, fmt.Errorf("want the quantizer quantized_bits or quantized_relu, got %s", class)
	}
	on := func(value any) bool { return value != nil && value != false && value != 0.0 }
	for _, key := range sortedKeys(config) {
		switch value := config[key]; key {
		case "bits", "integer", "symmetric", "keep_negative", "use_stochastic_rounding", "use_ste", "use_variables", "var_name":
		case "alpha", "qnoise_factor", "is_quantized_clip":
			if q.alpha == "" && (value == "auto" || value == "auto_po2") {
				q.alpha = config.text(key)
			} else if value != nil && value != 1.0 && value != true {
				return q, fmt.Errorf("%s with %s = %v is not supported", class, key, value)
			}
		default:
			if on(value) {
				return q, fmt.Errorf("%s with %s = %v is not supported", class, key, value)
			}
		}
	}
	q.bits = int(cmp.Or(config.number("bits"), 8))
	integer, isNumber := config["integer"].(float64)
	if q.bits < 2 || q.bits > 24 || math.Abs(integer) > 64 || !isNumber && config["integer"] != nil {
		return q, fmt.Errorf("want 2 to 24 bits and one number of integer bits, got %v and %v", config["bits"], config["integer"])
	}
	magnitude := q.bits
	if class == "quantized_bits" && (config["keep_negative"] == nil || on(config["keep_negative"])) {
		magnitude--
		if q.grid.Min = -1 << magnitude; on(config["symmetric"]) || q.alpha != "" {
			q.grid.Min++
		}
	} else if q.alpha != "" {
		return q, errors.New("an automatic alpha without keep_negative is not supported")
	}
	q.grid.Step, q.grid.Max = math.Ldexp(1, int(integer)-magnitude), 1<<magnitude-1
	return q, nil
}

// grids chooses the steps as QKeras does: from each column's largest weight, and
// for powers of two by five rounds of least squares.
func (q qkerasQuantizer) grids(values []float32, columns int) []layers.FakeQuant {
	if q.alpha == "" {
		return []layers.FakeQuant{q.grid}
	}
	const epsilon = 1e-7
	top, rows := float64(q.grid.Max), float64(len(values)/columns)
	unit := q.grid.Step * (top + 1)
	powerOfTwo := func(x float64) float64 { return math.Exp2(math.RoundToEven(math.Log2(x + epsilon))) }
	grids := slices.Repeat([]layers.FakeQuant{q.grid}, columns)
	for c := range grids {
		step := 0x1p-100
		for i := c; i < len(values); i += columns {
			step = max(step, math.Abs(float64(values[i]))/unit/top)
		}
		for round := 0; round < 5 && q.alpha == "auto_po2"; round++ {
			step = powerOfTwo(step)
			var products, squares float64
			for i := c; i < len(values); i += columns {
				x := math.Abs(float64(values[i])) / unit
				code := min(math.Round(x/step), top)
				products, squares = products+x*code, squares+code*code
			}
			step = powerOfTwo(products / (squares + rows*epsilon))
		}
		grids[c].Step = step * unit
	}
	return grids
}

// qkerasLayer decodes the Keras layer inside a layer of QKeras, rounds its
// weights, and follows it with a FakeQuant for a quantized activation.
func (d *decoder) qkerasLayer(class, name string, config object) (layers.Layer, error) {
	quantizers := map[string]qkerasQuantizer{}
	for _, key := range sortedKeys(config) {
		stem, isQuantizer := strings.CutSuffix(key, "_quantizer")
		kind, settings := parseQKeras(config[key])
		switch {
		case kind != "" && (isQuantizer || key == "activation"):
			q, err := newQKerasQuantizer(kind, settings)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", key, err)
			}
			quantizers[stem] = q
			delete(config, key)
		case strings.HasSuffix(key, "_range"), config.object(key)["class_name"] == "Clip", config.object(key)["class_name"] == "QInitializer":
			delete(config, key) // the quantizer's range, again
		}
	}
	activation, quantized := quantizers["activation"]
	delete(quantizers, "activation")
	if activation.alpha != "" {
		return nil, errors.New("an activation whose alpha follows each batch is not supported")
	}
	if quantized && class == "QActivation" {
		return &activation.grid, nil
	}
	l, err := d.leaf(strings.TrimPrefix(class, "Q"), name, config)
	if err != nil {
		return nil, err
	}
	if quantized {
		d.follow(l, name+"_activation", &activation.grid)
	}
	for _, stem := range sortedKeys(quantizers) {
		q := quantizers[stem]
		if strings.HasSuffix(stem, "wise") {
			stem += "_kernel"
		}
		if stem == "bias" && q.alpha != "" {
			return nil, errors.New("a bias with an automatic alpha is not supported")
		}
		d.roundings = append(d.roundings, rounding{l, stem, q.bits, q.grids})
	}
	return l, nil
}
