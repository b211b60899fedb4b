package layers

// UpdateFrozen makes the weights follow [Base.Frozen] of their layers as it is
// now. Training calls it first, and so does [Apply].
func (m *Model) UpdateFrozen() error {
	twin, err := m.rebuild(m.quantization != nil)
	if err != nil {
		return err
	}
	now := twin.Weights()
	for i, w := range m.Weights() {
		w.Frozen = now[i].Frozen
	}
	return nil
}

// prunableKernels lists the kernels whose zeros, if they have any, do not come
// from an initializer or a constraint.
func prunableKernels(n *Network) [][]*Param {
	var kernels [][]*Param
	for _, v := range Variables(n) {
		if len(v.Shape) >= 2 && !v.Statistic && v.Initializer.Class != "Identity" && v.Constraint.Class != "NonNeg" {
			kernels = append(kernels, v.params())
		}
	}
	return kernels
}
