package keras

import (
	"maps"
	"slices"

	"github.com/go-qat/qat/layers"
)

// setMaskRules notes the version of Keras by whose rules a network's masks go.
func (d *decoder) setMaskRules(n *layers.Network, entry object) {
	text := d.version
	if d.keras2 {
		text = "2.0"
	} else if d.ours {
		text = entry.Text(masksKey)
		// What the first release saved keeps the rules that it was trained by.
		n.FirstMasks = entry[laterMasksKey] != true
		if n.FirstMasks && text == "3.7" {
			text = "3.8"
		}
	}
	version := parseVersion(text)
	if slices.Compare(version[:], []int{3, 16}) < 0 {
		n.Keras = version
	}
}

// makesMasks reports whether some layer of the model marks padding.
func makesMasks(m *layers.Model) (found bool) {
	layers.Walk(m.Network(), func(l layers.Layer) {
		embedding, _ := l.(*layers.Embedding)
		_, masking := l.(*layers.Masking)
		found = found || masking || embedding != nil && embedding.MaskZero
	})
	return found
}

// withStatesByKeyword returns the arguments of a call. A recurrent layer's
// initial states, which Keras 2 lists with the sequence, get their keyword.
func withStatesByKeyword(node *layers.Node, args []any) ([]any, map[string]any) {
	switch node.Layer.(type) {
	case *layers.SimpleRNN, *layers.LSTM, *layers.GRU, *layers.Bidirectional:
	default:
		return args, node.Keywords
	}
	keywords := map[string]any{}
	maps.Copy(keywords, node.Keywords)
	delete(keywords, "constants") // Keras 2 records that there are none
	if len(args) != 1 {
		return args, keywords
	}
	list, _ := args[0].([]any)
	if len(list) < 2 {
		return args, keywords
	}
	keywords["initial_state"] = list[1:]
	return list[:1], keywords
}
