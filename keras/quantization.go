package keras

import (
	"encoding/json"
	"fmt"

	"github.com/go-qat/qat/internal/strictjson"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
)

// formatVersion is that of the quantization member. It rises whenever a model
// saved before would be read differently.
const formatVersion = 1

type quantization struct {
	Version int                           `json:"format_version"`
	Config  quantizers.Config             `json:"config"`
	Tensors map[string]layers.TensorState `json:"tensors"`
}

func encodeQuantization(m *layers.Model) quantization {
	return quantization{formatVersion, *m.Quantization(), m.QuantizerState()}
}

func decodeQuantization(float *layers.Model, text []byte) (m *layers.Model, err error) {
	defer func() {
		if err != nil {
			m, err = nil, fmt.Errorf("%s: %w", quantizationMember, err)
		}
	}()
	var header struct {
		Version int `json:"format_version"`
	}
	if err := json.Unmarshal(text, &header); err != nil {
		return nil, err
	}
	switch {
	case header.Version > formatVersion:
		return nil, fmt.Errorf("it has format version %d, from a newer qat: this one reads up to %d",
			header.Version, formatVersion)
	case header.Version < 1:
		return nil, fmt.Errorf("want a format_version from 1, got %d", header.Version)
	}
	var q quantization
	if err := strictjson.Unmarshal(text, &q); err != nil {
		return nil, err
	}
	if m, err = layers.Quantize(float, q.Config); err != nil {
		return nil, err
	}
	return m, m.SetQuantizerState(q.Tensors)
}
