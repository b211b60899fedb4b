package csource

// This file counts the work of the general kernels.

func (w general) count(t tally) {
	x, stored := w.Inputs[0], t.file.storage
	codes := t.typed("finish", x).times(w.Output.Size())
	codes.when(roundsTwice(w.Channels[0].Rescale)).add("codes that round twice", 1)
	codes.when(!roundsTwice(w.Channels[0].Rescale)).add("codes that round once", 1)
	codes.when(stored.Factors).add("codes with factors", 1)
	switch {
	case w.depthwise():
		w.countDepthwise(t.typed("general depthwise", x))
	case w.chunked():
		w.countChunks(t.typed("general dense", x))
	default:
		w.countConvolution(t.typed("general", x))
	}
}

// countUnpacking adds the work of fetching n weights.
func (w general) countUnpacking(t tally, n int) {
	t = t.of("unpack").when(w.Bits < 8)
	t.add("calls", 1)
	if w.Bits == 2 || w.Bits == 4 {
		t.add("words", n*w.Bits/32)
		t.when(w.Bits == 2).add("words of 2 bits", n*w.Bits/32)
		n %= 32 / w.Bits
	}
	t.add("weights", n)
	t.add("bytes", ceilDiv(n*w.Bits, 8))
}

func (w general) countConvolution(t tally) {
	depth, inputs, bytes := w.depth(), w.in[2]/w.Groups, w.Inputs[0].Type.Bytes()
	t.add("calls", 1)
	for _, s := range sights(w.Window, w.in, w.out) {
		windows := t.times(s.windows * w.Groups)
		windows.add("windows", 1)
		windows.add("hidden taps", s.hidden(w.Window))
		windows.add("quads widened", depth/4)
		windows.add("codes widened", depth%4)
		windows.when(s.hidden(w.Window) > 0).add("patches filled", 1)
		windows.when(s.hidden(w.Window) > 0).add("codes filled", depth)
		windows = windows.when(w.Taps() > 1)
		windows.add("rows", s.rows)
		copies, run := s.rows*s.columns, inputs*bytes
		if w.Groups == 1 && w.Dilation[1] == 1 {
			copies, run = s.rows, s.columns*run
		}
		windows.add("copies", copies)
		windows.times(copies).copy(run)
	}
	fours, ones := t.times(w.pixels()/4*w.out[2]), t.times(w.pixels()%4*w.out[2])
	fours.add("rows for four pixels", 1)
	fours.add("quads for four pixels", depth/4)
	fours.add("weights for four pixels", depth%4)
	ones.add("rows for one pixel", 1)
	ones.add("quads for one pixel", depth/4)
	ones.add("weights for one pixel", depth%4)
	w.countUnpacking(fours, depth)
	w.countUnpacking(ones, depth)
}

func (w general) countChunks(t tally) {
	depth, filters := w.depth(), w.out[2]
	t.add("calls", 1)
	t.add("channels", filters)
	t.add("codes widened", depth*ceilDiv(filters, chunkFilters))
	t.add("chunks", filters*ceilDiv(depth, chunk))
	t.add("quads", filters*(depth/4))
	t.add("weights", filters*(depth%4))
	w.countUnpacking(t.times(filters*(depth/chunk)), chunk)
	w.countUnpacking(t.times(filters*min(depth%chunk, 1)), depth%chunk)
}

func (w general) countDepthwise(t tally) {
	channels, together := w.out[2], 4
	if w.wide() {
		together = lanes
	}
	t.add("calls", 1)
	t.add("channels", channels)
	t.add("weights", len(w.Codes))
	t.add("codes", w.Output.Size())
	w.countUnpacking(t.times(channels), w.depth())
	for _, s := range sights(w.Window, w.in, w.out) {
		windows := t.times(s.windows)
		windows.add("windows", ceilDiv(channels, lanes))
		windows.add("rows", s.rows*ceilDiv(channels, lanes))
		windows.add("rows of channels together", s.rows*(channels/together))
		windows.add("taps of channels together", s.rows*s.columns*(channels/together))
		windows.add("rows of one channel", s.rows*(channels%together))
		windows.add("taps of one channel", s.rows*s.columns*(channels%together))
	}
}
