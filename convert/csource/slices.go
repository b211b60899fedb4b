package csource

import (
	"fmt"

	"github.com/go-qat/qat/integer"
)

// A Slicing says how the weights of one layer pass through a fast memory.
type Slicing struct {
	Slices       int // how many there are
	Channels     int // the output channels in each; the last may have fewer
	ChannelBytes int // the packed weights and the bias of one channel
}

// Slices returns the slicing of each dense and convolution layer for a fast
// memory of so many bytes, as in [Options]. If some layer does not fit even one
// channel, the error names the least size that serves the whole model.
func Slices(m *integer.Model, scratch int) (map[*integer.Layer]Slicing, error) {
	if err := m.Validate(); err != nil {
		return nil, err
	}
	if scratch < 1 {
		return nil, fmt.Errorf("want a scratch memory of at least 1 byte, got %d", scratch)
	}
	s, all := chooseStorage(m), map[*integer.Layer]Slicing{}
	var widest *integer.Layer
	for _, l := range m.Layers {
		for _, w := range weightedParts(l) {
			all[l] = w.slicing(s, scratch)
			if all[l].ChannelBytes > all[widest].ChannelBytes {
				widest = l
			}
		}
	}
	need := all[widest].ChannelBytes
	if need > scratch {
		return nil, fmt.Errorf("layer %q: one output channel needs %d bytes of scratch memory, got %d",
			widest.Name, need, scratch)
	}
	return all, nil
}

func (w weighted) slicing(s storage, scratch int) Slicing {
	n, bytes := len(w.Channels), w.rowBytes()+s.Bias.bytes
	channels := min(max(scratch/bytes, 1), n)
	return Slicing{(n + channels - 1) / channels, channels, bytes}
}
