package csource

// This file counts the work of each form of a weighted layer.

func (t tally) weighted(w weighted) { t.processor.formOf(w, t.file.Model.Small).count(t) }

func (v dspVector) count(t tally) {
	t.of("vector").add("calls", 1)
	t.assembly(v.chosen().assemble().cost)
}

func (m dspMatrix) count(t tally) {
	m.tiled = m.straightened(m.scale(0))
	t = t.of("matrix")
	t.add("calls", 1)
	rows, pixels := m.streaks()
	if rows > 0 {
		t.add("streaks", rows)
		t.runs *= float64(rows*ceilDiv(pixels, 2)) / float64(pixels/2)
		t.assembly(m.assembleStreak().cost)
		return
	}
	r, pairs := m.bytewise().reader(""), ceilDiv(m.pixels(), 2)
	t.add("pairs", pairs)
	t.when(r.Inside != "").add("pairs that may meet padding", pairs)
	t.times(pairs).assembly(m.assemble().cost)
	t.times(2 * pairs).assembly(m.assembleWiden(r).cost)
	for _, s := range sights(m.Window, m.in, m.out) {
		patches := t.when(s.hidden(m.Window) > 0 || r.Inside == "0").times(s.windows)
		patches.add("patches", 1)
		patches.fill(r.Runs * r.Run)
		runs, copies, pixels := m.runsInRow(), 1, s.columns
		if runs > 1 {
			copies, pixels = s.columns, 1
		}
		patches.add("runs of patches", runs)
		patches.add("rows of patches", copies*m.Size[0])
		patches.add("copies to patches", copies*s.rows)
		patches.times(copies * s.rows).copy(pixels * r.In[2])
	}
}

func (d dspDepthwise) count(t tally) {
	d.tiled = d.straightened(0)
	t = t.of("depthwise")
	t.add("calls", 1)
	t.when(d.workspace() > 0).fill(d.workspace())
	for _, s := range d.strips() {
		strips := t.times(d.out[0] * s.repeats)
		strips.add("strips", 1)
		strips.add("rows", d.Size[0])
		strips.when(d.workspace() > 0).add("rows that may be padding", d.Size[0])
		strips.add("kernels", d.multiplier())
		strips.times(d.multiplier()).assembly(d.assemble(s).cost)
	}
}

func (n dspNarrow) count(t tally) {
	t = t.of("narrow")
	t.add("calls", 1)
	for next := 0; next < n.across(); next += n.strip() {
		outputs := min((n.across()-next+1)&^1, n.strip())
		strips := t.times(ceilDiv(n.out[0], 2))
		strips.add("strips", 1)
		strips.add("pairs", outputs/2)
		strips.times(outputs / 2).assembly(n.assemble().cost)
		columns := strips.times((outputs-1)*n.Stride[1] + n.Size[1])
		columns.add("columns", 1)
		columns.add("taps", n.Size[0])
		columns.add("quads", n.columnQuads())
		columns.when(n.columnQuads() > shortColumn).add("turns", n.columnQuads()/n.group())
	}
}

func (s scalarTiles) count(t tally)     { s.countScalar(t) }
func (d scalarDepthwise) count(t tally) { d.countScalar(t) }

// countScalar is rough, since a core with the DSP extension seldom runs the scalar forms.
func (w tiled) countScalar(t tally) {
	t = t.of("scalar")
	t.add("calls", 1)
	t.add("codes", w.pixels()*len(w.tiles())*w.width())
	t.add("products", w.pixels()*len(w.tiles())*tileChannels*w.depth())
}

// countRescales adds so many vectors of four codes.
func (h helium) countRescales(t tally, vectors int) {
	t = t.of("helium").times(vectors)
	t.when(h.Factors).add("vectors with factors", 1)
	t.when(h.Ties).add("vectors with ties", 1)
	t.when(h.Nibbles).add("vectors of nibbles", 1)
}

func (h heliumConvolution) count(t tally) {
	h.helium = h.straightened()
	t = t.of("helium")
	tiles := h.pixels() * ceilDiv(h.out[2], vectorSums)
	h.countRescales(t, tiles)
	t.add("tiles", tiles)
	t.when(h.Ragged).add("ragged tiles", tiles)
	t.add("turns", tiles*ceilDiv(h.depth(), vectorCodes))
	w := h.asRow()
	t.add("calls", 1)
	t.add("rows", w.out[0])
	if h.workspace() == 0 {
		t.add("pixels", h.pixels())
		t.add("runs of pixels", w.out[0])
		return
	}
	for _, s := range sights(w.Window, w.in, w.out) {
		windows := t.times(s.windows)
		windows.add("windows", 1)
		windows.add("hidden taps", w.Size[1]-s.columns)
		windows.when(s.hidden(w.Window) > 0).add("vectors filled", ceilDiv(h.depth(), vectorCodes))
		windows.add("rows of windows", s.rows)
		if w.Dilation[1] > 1 {
			windows.add("dilated taps", s.rows*s.columns)
			windows.add("vectors copied", s.rows*s.columns*ceilDiv(w.in[2], vectorCodes))
		} else {
			windows.add("vectors copied", s.rows*ceilDiv(s.columns*w.in[2], vectorCodes))
		}
	}
}

func (h heliumDepthwise) count(t tally) {
	h.helium = h.straightened()
	t = t.of("helium depthwise")
	w, vectors := h.asRow(), ceilDiv(h.out[2], vectorHalves)
	h.countRescales(t, 2*vectors*h.pixels())
	first, end := w.inside(1)
	t.add("calls", 1)
	t.add("runs of pixels", w.out[0]*(w.out[1]-(end-first)+min(end-first, 1)))
	t.add("pixels", h.pixels())
	for _, s := range sights(w.Window, w.in, w.out) {
		windows := t.times(s.windows * vectors)
		windows.add("vectors", 1)
		windows.add("rows", s.rows)
		windows.add("taps", s.rows*s.columns)
		windows.when(h.Padded).add("padded taps", s.rows*s.columns)
	}
}
