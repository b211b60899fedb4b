package keras

import (
	"github.com/go-qat/qat/internal/qmlfile"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
)

// quantizeML is what a file of QuantizeML holds beside its float model.
type quantizeML struct {
	file   []byte
	config quantizers.Config
}

// fromQuantizeML replaces the config and the weights by those of the float model.
func (c *contents) fromQuantizeML(data []byte) error {
	config, err := parseJSON(c.config)
	if err != nil {
		return err
	}
	f, err := qmlfile.Decode(config, c.weights)
	if err != nil {
		return err
	}
	c.quantizeML = &quantizeML{data, f.Widths()}
	c.config, c.weights, err = f.Float()
	return err
}

func (q *quantizeML) apply(float *layers.Model) (*layers.Model, error) {
	m, err := layers.Quantize(float, q.config)
	if err == nil {
		m.SetOrigin(q.file)
	}
	return m, err
}
