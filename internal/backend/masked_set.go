package backend

// MaskedSet has a bit for each PE that this one no longer waits for.
func (p *PE) MaskedSet() [len(peSet{})]uint64 { return p.masked.load() }
