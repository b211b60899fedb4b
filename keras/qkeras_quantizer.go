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

	"github.com/go-qat/qat/internal/kerasfile"
	"github.com/go-qat/qat/layers"
)

// A qkerasQuantizer is one of QKeras's, as it is outside training.
type qkerasQuantizer struct {
	class  string
	config object
	bits   int
	grid   layers.FakeQuant // if its levels are evenly spaced
	auto   string           // "auto" or "auto_po2" if the step follows the weights
}

var qkerasCall = regexp.MustCompile(`^(quantized_\w+|binary\w*|ternary|stochastic_\w+|bernoulli)(?:\((.*)\))?$`)

// qkerasParameters lists the parameters of each quantizer that may be set, in their positions.
var qkerasParameters = map[string]string{
	"quantized_bits":     "bits integer symmetric keep_negative alpha",
	"quantized_relu":     "bits integer",
	"quantized_tanh":     "bits use_stochastic_rounding symmetric use_real_tanh",
	"quantized_sigmoid":  "bits - use_real_sigmoid",
	"quantized_po2":      "bits max_value use_stochastic_rounding quadratic_approximation log2_rounding",
	"quantized_relu_po2": "bits max_value - use_stochastic_rounding quadratic_approximation log2_rounding",
	"binary":             "use_01 alpha",
	"binary_tanh":        "",
	"ternary":            "alpha threshold use_stochastic_rounding number_of_unrolls",
	"stochastic_binary":  "alpha temperature use_real_sigmoid",
	"stochastic_ternary": "alpha threshold temperature use_real_sigmoid number_of_unrolls",
}

// parseQKeras reads a quantizer as an object, or as text such as
// "quantized_relu(4, 2)". It returns no class for anything else.
func parseQKeras(value any) (class string, config object) {
	text, _ := value.(string)
	call := cmp.Or(text, kerasfile.AsObject(value).Text("class_name"))
	match := qkerasCall.FindStringSubmatch(strings.ReplaceAll(call, " ", ""))
	if match == nil {
		return "", nil
	}
	if text == "" {
		return match[1], kerasfile.AsObject(value).Object("config")
	}
	config = object{}
	for i, argument := range strings.FieldsFunc(match[2], func(r rune) bool { return r == ',' }) {
		key, value, named := strings.Cut(argument, "=")
		parameters := strings.Fields(qkerasParameters[match[1]])
		if !named {
			key, value = fmt.Sprint("argument ", i+1), argument
			if i < len(parameters) && parameters[i] != "-" {
				key = parameters[i]
			}
		}
		if n, err := strconv.ParseFloat(strings.NewReplacer("True", "1", "False", "0").Replace(value), 64); err == nil {
			config[key] = n
		} else if value != "None" {
			config[key] = strings.Trim(value, `'"`)
		}
	}
	return match[1], config
}

func isOn(value any) bool { return value != nil && value != false && value != 0.0 }

func newQKerasQuantizer(class string, config object) (q qkerasQuantizer, err error) {
	parameters, ok := qkerasParameters[class]
	if !ok {
		supported := strings.Join(sortedKeys(qkerasParameters), ", ")
		return q, fmt.Errorf("want one of the quantizers %s, got %s", supported, class)
	}
	known := strings.Fields(parameters + " use_stochastic_rounding use_ste use_variables var_name")
	for _, key := range sortedKeys(config) {
		value := config[key]
		isOne := value == 1.0 || value == true
		isDefault := !isOn(value)
		if key == "qnoise_factor" || key == "is_quantized_clip" {
			isDefault = isOne
		}
		switch _, isNumber := value.(float64); {
		case key == "alpha" && (value == "auto" || value == "auto_po2"):
			q.auto = config.Text(key)
		case isDefault:
		case !slices.Contains(known, key), key == "alpha" && !isOne && (!isNumber || class == "quantized_bits"):
			if value != nil {
				return q, fmt.Errorf("%s with %s = %v is not supported", class, key, value)
			}
		}
	}
	q.class, q.config, q.bits = strings.TrimPrefix(class, "stochastic_"), config, int(cmp.Or(config.Number("bits"), 8))
	integer, isNumber := config["integer"].(float64)
	if q.bits < 2 || q.bits > 24 || math.Abs(integer) > 64 || !isNumber && config["integer"] != nil {
		return q, fmt.Errorf("want 2 to 24 bits and one number of integer bits, got %v and %v",
			config["bits"], config["integer"])
	}
	magnitude := q.bits
	keepsNegative := config["keep_negative"] == nil || isOn(config["keep_negative"])
	if class == "quantized_tanh" || class == "quantized_bits" && keepsNegative {
		magnitude--
		q.grid.Min = -1 << magnitude
		if isOn(config["symmetric"]) || q.auto != "" {
			q.grid.Min++
		}
	} else if q.auto != "" && class == "quantized_bits" {
		return q, errors.New("an automatic alpha without keep_negative is not supported")
	}
	q.grid.Step, q.grid.Max = math.Ldexp(1, int(integer)-magnitude), 1<<magnitude-1
	return q, nil
}

func (q qkerasQuantizer) alpha() float64     { return cmp.Or(q.config.Number("alpha"), 1) }
func (q qkerasQuantizer) threshold() float64 { return cmp.Or(q.config.Number("threshold"), 0.33) }

// activation returns the layers that do to an activation what the quantizer does.
func (q qkerasQuantizer) activation() ([]layers.Layer, error) {
	affine := func(scale, offset float64) layers.Layer { return &layers.Rescaling{Scale: scale, Offset: offset} }
	// A sign is a bit that is scaled and then shifted: in one layer, the shift would be half a step of its input.
	bit, a := &layers.FakeQuant{Step: 1, Max: 1}, q.alpha()
	switch {
	case q.auto != "":
		return nil, errors.New("an activation whose alpha follows each batch is not supported")
	case isOn(q.config["use_real_tanh"]):
		return []layers.Layer{&layers.Activation{Activation: "tanh"}, &q.grid}, nil
	case q.class == "quantized_sigmoid" && isOn(q.config["use_real_sigmoid"]):
		return []layers.Layer{&layers.Activation{Activation: "sigmoid"}, &q.grid}, nil
	case q.class == "quantized_sigmoid":
		return []layers.Layer{affine(0.5, 0.5), &q.grid}, nil
	case q.class == "binary_tanh":
		return []layers.Layer{affine(0.5, 0.5), bit, affine(2, 0), affine(1, -1)}, nil
	case q.class == "binary" && isOn(q.config["use_01"]):
		return []layers.Layer{affine(0.5, 0.5+0x1p-23), bit, affine(a, 0)}, nil
	case q.class == "binary": // in which 0 counts as positive
		return []layers.Layer{affine(0.5, 0.5+0x1p-23), bit, affine(2*a, 0), affine(1, -a)}, nil
	case q.class == "ternary":
		return []layers.Layer{affine(0.5*a/q.threshold(), 0), &layers.FakeQuant{Step: a, Min: -1, Max: 1}}, nil
	case strings.HasSuffix(q.class, "po2"):
		return nil, errors.New("an activation in powers of two is not supported")
	}
	return []layers.Layer{&q.grid}, nil
}

// kerasEpsilon keeps QKeras's divisions and logarithms finite.
const kerasEpsilon = 1e-7

func nearestPowerOfTwo(x float64) float64 {
	return math.Exp2(math.RoundToEven(math.Log2(x + kerasEpsilon)))
}

// fitted returns the step that takes codes nearest to a column of weights, as QKeras finds it.
func (q qkerasQuantizer) fitted(column []float64, code func(x float64) float64) float64 {
	var products, squares float64
	for _, x := range column {
		products, squares = products+x*code(x), squares+code(x)*code(x)
	}
	step := products / (squares + float64(len(column))*kerasEpsilon)
	if q.auto == "auto_po2" {
		return nearestPowerOfTwo(step)
	}
	return step
}

// weights returns the width of the codes, or 0 if they are not evenly spaced, and
// how a column of weights is rounded.
func (q qkerasQuantizer) weights() (bits int, round rounder, err error) {
	switch q.class {
	case "quantized_bits", "quantized_relu":
		return q.bits, q.uniform, nil
	case "binary":
		if isOn(q.config["use_01"]) {
			return 2, q.binary, nil
		}
		return 1, q.binary, nil
	case "ternary":
		return 2, q.ternary, nil
	case "quantized_po2", "quantized_relu_po2":
		return 0, q.powers, nil
	}
	return 0, nil, fmt.Errorf("%s is supported only as an activation", q.class)
}

func peak(column []float64) float64 { return max(slices.Max(column), -slices.Min(column)) }

// uniform takes an automatic step from the largest weight, and a power of two
// by five rounds of least squares.
func (q qkerasQuantizer) uniform(column []float64, _ int) float64 {
	grid, top := q.grid, float64(q.grid.Max)
	if q.auto != "" {
		unit := grid.Step * (top + 1)
		scaled := slices.Clone(column)
		for i := range scaled {
			scaled[i] /= unit
		}
		step := max(peak(scaled)/top, 0x1p-100)
		for round := 0; round < 5 && q.auto == "auto_po2"; round++ {
			step = nearestPowerOfTwo(step)
			step = q.fitted(scaled, func(x float64) float64 { return min(max(math.Round(x/step), -top), top) })
		}
		grid.Step = step * unit
	}
	return roundTo(grid, column)
}

func (q qkerasQuantizer) binary(column []float64, _ int) float64 {
	return q.signs(column, func(x float64) float64 {
		if x >= 0 {
			return 1
		} else if isOn(q.config["use_01"]) {
			return 0
		}
		return -1
	})
}

func (q qkerasQuantizer) ternary(column []float64, _ int) float64 {
	threshold := q.threshold()
	code := func(x float64) float64 {
		if math.Abs(x) < threshold || x == 0 {
			return 0
		}
		return math.Copysign(1, x)
	}
	if q.auto != "" {
		threshold = peak(column) / 3
		if q.auto == "auto_po2" {
			threshold = nearestPowerOfTwo(2*threshold) / 2
		}
		for range int(min(cmp.Or(q.config.Number("number_of_unrolls"), 5), 100)) - 1 {
			threshold = q.fitted(column, code) / 2
		}
	}
	return q.signs(column, code)
}

// signs replaces each weight by its code times alpha, which it returns.
func (q qkerasQuantizer) signs(column []float64, code func(x float64) float64) float64 {
	step := q.alpha()
	if q.auto != "" {
		step = q.fitted(column, code)
	}
	for i, x := range column {
		column[i] = step * code(x)
	}
	return step
}

// powers rounds the logarithm of each weight.
func (q qkerasQuantizer) powers(column []float64, _ int) float64 {
	signed, limit, bits := q.class == "quantized_po2", cmp.Or(q.config.Number("max_value"), math.Inf(1)), q.bits
	if signed {
		bits--
	}
	if limit > 1 {
		bits-- // for the exponent's sign
	}
	least, most, unit, round := -math.Ldexp(1, bits), math.Ldexp(1, bits)-1, 1.0, math.RoundToEven
	if isOn(q.config["quadratic_approximation"]) {
		most, unit = 2*math.Floor(most/2), 2
	}
	if q.config["log2_rounding"] == "floor" {
		round = math.Floor
	}
	for i, x := range column {
		if !signed {
			x = max(x, 0)
		}
		exponent := least
		if math.Abs(x) >= kerasEpsilon {
			exponent = unit * min(max(round(math.Log2(min(math.Abs(x), limit))/unit), least), most)
		}
		column[i] = math.Exp2(exponent)
		if x < 0 {
			column[i] *= -1
		}
	}
	return 0
}
