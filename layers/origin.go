package layers

import (
	"hash/crc32"

	"github.com/go-qat/qat/internal/parallel"
)

// An origin is a file, and a checksum of the weights that came from it.
type origin struct {
	file     []byte
	checksum uint32
}

// SetOrigin notes the file of QuantizeML that the model, which is quantized and
// not yet calibrated, was made from.
func (m *Model) SetOrigin(file []byte) { m.origin = origin{file, m.checksum()} }

// Origin returns that file for as long as it describes the model: until the
// model is calibrated or a weight changes. Otherwise it returns nil.
func (m *Model) Origin() []byte {
	if m.origin.file == nil || m.plans.Plan.Calibrated() || m.checksum() != m.origin.checksum {
		return nil
	}
	return m.origin.file
}

func (m *Model) checksum() (sum uint32) {
	for _, w := range m.Weights() {
		sum = crc32.Update(sum, crc32.IEEETable, parallel.View[byte](w.Data))
	}
	return sum
}
