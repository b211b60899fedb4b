package train

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// curvePoints is how many points of a curve TensorBoard keeps.
const curvePoints = 1000

// TensorBoard returns a callback that logs to a new event file in a folder. By
// step, it gives "loss" and "learning_rate", and at each epoch's end "epoch/loss"
// and each validation metric after "validation/". A resumed run supersedes the
// steps that it takes again.
func TensorBoard(folder string) Callback {
	var path string
	return func(p *Progress) error {
		if p.First {
			if err := os.MkdirAll(folder, 0o755); err != nil {
				return err
			}
			now := time.Now() // files are read in the order of their names
			path = filepath.Join(folder, fmt.Sprintf("events.out.tfevents.%010d.%09d.qat",
				now.Unix(), now.Nanosecond()))
			start := protowire.AppendVarint(protowire.AppendTag(nil, sessionStatus, protowire.VarintType), statusStart)
			version := event(0, eventFileVersion, []byte("brain.Event:2"))
			return appendTo(path, append(version, event(p.Step+1, eventSessionLog, start)...))
		}
		if p.Finished == nil && p.Step%max(p.Steps/curvePoints, 1) != 0 {
			return nil
		}
		summary := appendScalar(appendScalar(nil, "loss", p.Loss), "learning_rate", p.LearningRate)
		e := p.Finished
		if e != nil {
			summary = appendScalar(summary, "epoch/loss", e.Loss)
			for _, name := range slices.Sorted(maps.Keys(e.Validation)) {
				summary = appendScalar(summary, "validation/"+name, e.Validation[name])
			}
		}
		return appendTo(path, event(p.Step, eventSummary, summary))
	}
}

// The field numbers of TensorBoard's event.proto and summary.proto.
const (
	eventWallTime, eventStep, eventFileVersion, eventSummary, eventSessionLog = 1, 2, 3, 5, 7

	sessionStatus, statusStart          = 1, 1
	summaryValue, valueTag, valueSimple = 1, 1, 2
)

func appendField(message []byte, field protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, field, protowire.BytesType), content)
}

func appendScalar(summary []byte, tag string, v float64) []byte {
	value := protowire.AppendTag(appendField(nil, valueTag, []byte(tag)), valueSimple, protowire.Fixed32Type)
	return appendField(summary, summaryValue, protowire.AppendFixed32(value, math.Float32bits(float32(v))))
}

// event returns the record of an event: its length and its message, each with a checksum.
func event(step int, field protowire.Number, content []byte) []byte {
	m := protowire.AppendTag(nil, eventWallTime, protowire.Fixed64Type)
	m = protowire.AppendFixed64(m, math.Float64bits(float64(time.Now().UnixMicro())/1e6))
	m = protowire.AppendVarint(protowire.AppendTag(m, eventStep, protowire.VarintType), uint64(step))
	m = appendField(m, field, content)
	return append(checksummed(binary.LittleEndian.AppendUint64(nil, uint64(len(m)))), checksummed(m)...)
}

func checksummed(b []byte) []byte {
	sum := crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli))
	return binary.LittleEndian.AppendUint32(b, bits.RotateLeft32(sum, -15)+0xa282ead8)
}
