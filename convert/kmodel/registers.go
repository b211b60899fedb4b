package kmodel

import "errors"

// A field is a run of bits in one of a list of 64-bit words.
type field struct{ word, at, bits int }

func (f field) get(words []uint64) int64 { return int64(words[f.word] >> f.at & (1<<f.bits - 1)) }

func (f field) signed(words []uint64) int64 { return f.get(words) << (64 - f.bits) >> (64 - f.bits) }

func (f field) set(words []uint64, v int64) { words[f.word] |= uint64(v) & (1<<f.bits - 1) << f.at }

// The fields of the KPU's twelve registers. Counts are stored less one.
var (
	depthwise       = field{0, 3, 1}
	inLine, outLine = field{1, 0, 15}, field{1, 32, 15}
	inImage         = imageFields{
		field{3, 0, 10}, field{3, 10, 9}, field{2, 0, 10}, field{7, 0, 15}, field{7, 16, 4}, field{7, 28, 3},
	}
	outImage = imageFields{
		field{3, 32, 10}, field{3, 42, 9}, field{2, 32, 10}, field{8, 0, 15}, field{8, 16, 4}, field{8, 20, 3},
	}
	kernelType, poolType, padding = field{4, 0, 3}, field{4, 4, 4}, field{4, 24, 8}
	perWeight                     = linearFields{multiplier: field{9, 8, 24}, shift: field{9, 0, 4}}
	perInput                      = linearFields{multiplier: field{9, 32, 24}, shift: field{9, 4, 4}}
	offset                        = field{10, 0, 40}

	loadChannels, loadRounds, loadBytes   = field{2, 48, 10}, field{5, 1, 6}, field{5, 15, 17}
	loadKernel, loadNorms, loadActivation = field{4, 10, 1}, field{5, 0, 1}, field{7, 31, 1}
	burst, channelBytes, totalBytes       = field{4, 16, 8}, field{11, 16, 16}, field{11, 32, 32}

	// Modes that no published emulator describes.
	fullAdd, padType, firstStride, bypass = field{0, 2, 1}, field{4, 3, 1}, field{4, 8, 1}, field{4, 9, 1}
)

// The fields of an entry of the batch norm table, and of the activation table.
var (
	normFields    = linearFields{field{0, 0, mulBits}, field{0, 56, 4}, field{0, 24, addBits}}
	segmentFields = linearFields{multiplier: field{0, 8, 16}, shift: field{0, 0, 8}}
	segmentStart  = field{0, 24, valueBits}
)

const registerCount = 12

type imageFields struct{ width, height, channels, channelLines, rowLines, sharing field }

func (f imageFields) get(words []uint64) Shape {
	return Shape{uint32(f.width.get(words)) + 1, uint32(f.height.get(words)) + 1, uint32(f.channels.get(words)) + 1}
}

func (f imageFields) set(words []uint64, s Shape) {
	sharing, lines := s.rows()
	for f, v := range map[field]uint32{
		f.width: s.Width - 1, f.height: s.Height - 1, f.channels: s.Channels - 1,
		f.channelLines: lines * s.Height, f.rowLines: lines, f.sharing: sharing,
	} {
		f.set(words, int64(v))
	}
}

type linearFields struct{ multiplier, shift, add field }

func (f linearFields) get(words []uint64) Linear {
	return Linear{f.multiplier.signed(words), f.shift.get(words), f.add.signed(words)}
}

func (f linearFields) set(words []uint64, l Linear) {
	f.multiplier.set(words, l.Multiplier)
	f.shift.set(words, l.Shift)
	f.add.set(words, l.Add)
}

// convHeader begins a convolution's body. It has offsets from the file's start.
type convHeader struct{ Flags, Main, Registers, Weights, Norms, Activation uint32 }

type activationTable struct {
	Segments [16]uint64
	Adds     [16]uint8
}

func (l *Conv) decode(d *decoder) {
	var h convHeader
	d.read(&h)
	start := d.at
	seek := func(offset uint32) *decoder {
		d.at = int(offset)
		if d.at < start {
			d.err = errShort
		}
		return d
	}
	r := list[uint64](seek(h.Registers), registerCount)
	if d.err != nil {
		return
	}
	*l = Conv{
		Flags: h.Flags, Main: h.Main, In: uint32(inLine.get(r)), Out: uint32(outLine.get(r)),
		From: inImage.get(r), To: outImage.get(r),
		Depthwise: depthwise.get(r) == 1, Side: 1 + 2*int(kernelType.get(r)), Pool: Pool(poolType.get(r)),
		Padding:  uint8(padding.get(r)),
		PerInput: perInput.get(r), PerWeight: perWeight.get(r), Offset: offset.signed(r),
	}
	n := l.depth() * int(l.To.Channels)
	if d.wide {
		l.Weights = list[uint16](seek(h.Weights), n)
	} else {
		for _, w := range list[uint8](seek(h.Weights), n) {
			l.Weights = append(l.Weights, uint16(w))
		}
	}
	norms := list[uint64](seek(h.Norms), int(l.To.Channels))
	for c := range norms {
		l.Norms = append(l.Norms, normFields.get(norms[c:]))
	}
	var table activationTable
	seek(h.Activation).read(&table)
	for i, add := range table.Adds {
		l.Activation[i] = Segment{segmentStart.signed(table.Segments[i:]), segmentFields.get(table.Segments[i:])}
		l.Activation[i].Add = int64(add)
	}
	if fullAdd.get(r)|padType.get(r)|firstStride.get(r)|bypass.get(r) != 0 {
		d.err = errors.New("it sets full_add, pad_type, first_stride or bypass_conv, whose arithmetic is not published")
	}
}

func (l *Conv) registers(weightBytes int) []uint64 {
	r := make([]uint64, registerCount)
	channels, rounds := l.loads()
	for f, v := range map[field]int{
		inLine: int(l.In), outLine: int(l.Out), kernelType: l.Side / 2, poolType: int(l.Pool), padding: int(l.Padding),
		loadChannels: channels - 1, loadRounds: rounds - 1, loadBytes: channels * l.depth() * weightBytes,
		loadKernel: 1, loadNorms: 1, loadActivation: 1,
		burst: 15, channelBytes: l.To.pixels() - 1, totalBytes: l.To.size() - 1,
	} {
		f.set(r, int64(v))
	}
	if l.Depthwise {
		depthwise.set(r, 1)
	}
	inImage.set(r, l.From)
	outImage.set(r, l.To)
	perInput.set(r, l.PerInput)
	perWeight.set(r, l.PerWeight)
	offset.set(r, l.Offset)
	return r
}

func (l *Conv) encode(e *encoder) {
	var weights any = l.Weights
	weightBytes := 2
	if !e.wide {
		narrow := make([]uint8, len(l.Weights))
		each(narrow, l.Weights, func(w uint16) uint8 { return uint8(w) })
		weights, weightBytes = narrow, 1
	}
	norms := make([]uint64, len(l.Norms))
	for c, norm := range l.Norms {
		normFields.set(norms[c:], norm)
	}
	var table activationTable
	for i, s := range l.Activation {
		segmentStart.set(table.Segments[i:], s.Start)
		segmentFields.set(table.Segments[i:], s.Linear)
		table.Adds[i] = uint8(s.Add)
	}

	place := func(alignment int, v any) uint32 {
		at := e.align(alignment)
		e.write(v)
		return at
	}
	at := place(1, convHeader{})
	e.rewrite(int(at), convHeader{
		l.Flags, l.Main, place(8, l.registers(weightBytes)), place(128, weights), place(128, norms), place(256, table),
	})
}
