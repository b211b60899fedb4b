package csource

// HasRate reports whether the processor knows the time of a unit of [Work].
func (p Processor) HasRate(name string) bool {
	_, ok := p.rates[name]
	return ok
}
