package losses

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-qat/qat/layers"
)

// shortNames has the names that we print in place of Keras's long ones.
var shortNames = map[string]string{
	"mean_squared_error": "mse", "mean_absolute_error": "mae", "mean_absolute_percentage_error": "mape",
	"mean_squared_logarithmic_error": "msle", "categorical_crossentropy": "crossentropy",
}

// otherNames are understood too, spelled as by squeeze.
var otherNames = map[string]string{"bce": "binary_crossentropy", "kld": "kl_divergence", "huberloss": "huber"}

func squeeze(name string) string {
	return strings.NewReplacer("_", "", "-", "").Replace(strings.ToLower(name))
}

// canonical returns the key in makers for the name of a function or a class, or "".
func canonical(name string) string {
	name = squeeze(name)
	for key := range makers {
		sparse := strings.HasPrefix(key, "categorical") && name == "sparse"+squeeze(key)
		if name == squeeze(key) || name == shortNames[key] && name != "" || sparse {
			return key
		}
	}
	return otherNames[name]
}

// Names lists the losses that [New] makes. Keras's longer names and those of its classes work too.
func Names() (all []string) {
	for name := range makers {
		all = append(all, cmp.Or(shortNames[name], name))
	}
	slices.Sort(all)
	return all
}

var (
	callPattern    = regexp.MustCompile(`^\s*([\w-]+)\s*(?:\(((?:[^()]|\([^()]*\))*)\))?\s*(?:,|$)`)
	keywordPattern = regexp.MustCompile(`(\w+)\s*=\s*`)
	wordPattern    = regexp.MustCompile(`:'?([A-Za-z_]+)'?`)
	pythonWords    = strings.NewReplacer("(", "[", ",)", "]", ")", "]",
		`"True"`, "true", `"False"`, "false", `"None"`, "null", `"true"`, "true", `"false"`, "false")
)

// Parse reads a list of losses, each written as a call in Python:
//
//	huber(delta=0.5), binary_focal_crossentropy(gamma=3, weight=0.2)
//
// The setting weight is the loss's share of the total.
func Parse(text string) (all []layers.Loss, err error) {
	for rest := text; strings.TrimSpace(rest) != "" || all == nil; {
		call := callPattern.FindStringSubmatch(rest)
		if call == nil {
			return nil, fmt.Errorf("want a loss such as mse or huber(delta=0.5), got %q", text)
		}
		rest = rest[len(call[0]):]
		loss := layers.Loss{Name: cmp.Or(canonical(call[1]), call[1])}
		arguments := wordPattern.ReplaceAllString(keywordPattern.ReplaceAllString(call[2], `"$1":`), `:"$1"`)
		if json.Unmarshal([]byte("{"+pythonWords.Replace(arguments)+"}"), &loss.Settings) != nil {
			return nil, fmt.Errorf("loss %s: want settings such as delta=0.5, got %q", loss.Name, call[2])
		}
		s := settings{values: loss.Settings}
		loss.Weight, loss.LabelSmoothing = s.number("weight", 1), s.number("label_smoothing", 0)
		if s.err != nil {
			return nil, fmt.Errorf("loss %s: %w", loss.Name, s.err)
		}
		if _, err := New(loss, nil); err != nil {
			return nil, err
		}
		all = append(all, loss)
	}
	return all, nil
}

// Name returns the short name of a loss.
func Name(loss layers.Loss) string {
	name := canonical(loss.Name)
	if name != "" && !loss.Custom {
		return cmp.Or(shortNames[name], name)
	}
	return loss.Name
}

// KerasName returns the name of Keras's function for a loss, whose labels may be class numbers.
func KerasName(loss layers.Loss, sparse bool) string {
	name := canonical(loss.Name)
	if sparse && strings.HasPrefix(name, "categorical") && strings.HasSuffix(name, "crossentropy") {
		return "sparse_" + name
	}
	return name
}

// Format writes a loss as [Parse] reads it. Whether it reads logits is left out,
// since that depends on where a model ends.
func Format(loss layers.Loss) string {
	values := maps.Collect(maps.All(loss.Settings))
	delete(values, "from_logits")
	if loss.LabelSmoothing != 0 {
		values["label_smoothing"] = loss.LabelSmoothing
	}
	if loss.Share() != 1 {
		values["weight"] = loss.Share()
	}
	var arguments []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		text, _ := json.Marshal(values[key]) // New takes nothing that JSON cannot hold
		arguments = append(arguments, key+"="+string(text))
	}
	if arguments == nil {
		return Name(loss)
	}
	return Name(loss) + "(" + strings.Join(arguments, ", ") + ")"
}
