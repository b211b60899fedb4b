package quantizeml

import (
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"reflect"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/layers"
)

// An origin is a file, and the checksum that a model had when it was loaded from it.
type origin struct {
	file     []byte
	checksum uint32
}

// SetOrigin notes the file that m was loaded from, and quantized as [Float] said.
func SetOrigin(m *layers.Model, file []byte) { m.Attachment = origin{file, checksum(m)} }

// Origin returns that file for as long as it describes the model. Once a weight or
// a quantizer has changed, as in calibration and training, it returns nil.
func Origin(m *layers.Model) []byte {
	if o, ok := m.Attachment.(origin); ok && o.checksum == checksum(m) {
		return o.file
	}
	return nil
}

// Frozen returns the file's own integers, or nil if it no longer describes m. Freezing asks for them.
func (o origin) Frozen(m *layers.Model) (*integer.Model, error) {
	if o.checksum != checksum(m) {
		return nil, nil
	}
	return Read(o.file, m.InputShapes()...)
}

func checksum(m *layers.Model) uint32 {
	state, _ := json.Marshal(m.QuantizerState()) // a step that is NaN gives nil, which differs too
	sum := crc32.ChecksumIEEE(state)
	for _, v := range layers.Variables(m) {
		sum = crc32.Update(sum, crc32.IEEETable, parallel.View[byte](v.Values()))
	}
	return sum
}

// WriteOrigin writes the file that m was read from. If m has changed since, so that
// the file would compute something else, it writes nothing and returns an error.
func WriteOrigin(w io.Writer, m *integer.Model, file []byte) error {
	read, err := Read(file, each(len(m.Inputs), func(i int) []int { return m.Inputs[i].Shape })...)
	if err != nil {
		return err
	}
	samePorts := reflect.DeepEqual(m.Inputs, read.Inputs) && reflect.DeepEqual(m.Outputs, read.Outputs)
	if !samePorts || !slices.EqualFunc(m.Layers, read.Layers, sameLayer) {
		return errOnlyWhole
	}
	_, err = w.Write(file)
	return err
}

var errOnlyWhole = errors.New("its integers were read from a file of QuantizeML, " +
	"which can only be written again whole: convert that file, or train it first")

func sameLayer(a, b *integer.Layer) bool {
	// An emulator is a function, which cannot be compared, so its description is.
	described := func(l integer.Layer) integer.Layer {
		if op, ok := l.Op.(*integer.Emulated); ok {
			l.Op = &integer.Emulated{Steps: op.Steps}
		}
		return l
	}
	return reflect.DeepEqual(described(*a), described(*b))
}
