package main

import (
	"fmt"
	"slices"
	"syscall"

	"github.com/moeshmem/moeshmem/internal/size"
	"github.com/moeshmem/moeshmem/shmem"
)

// checkMemory refuses a run on the CPU that cannot fit. Heaps get their pages
// only when touched, so otherwise the kernel would kill it halfway.
func (p *plan) checkMemory(pe *shmem.PE) error {
	var machine syscall.Sysinfo_t
	if pe.Device() != nil || pe.Rank() != 0 || syscall.Sysinfo(&machine) != nil {
		return nil
	}
	total := (int64(machine.Totalram) + int64(machine.Totalswap)) * int64(machine.Unit)
	if needed := p.leastMemory(p.batches[len(p.batches)-1]) * int64(pe.Machines()[0].Size) / int64(pe.Size()); needed > total {
		return fmt.Errorf("the batch needs at least %s of memory and this machine has %s: lower -tokens, -pes or -hidden",
			size.Format(needed), size.Format(total))
	}
	return nil
}

// leastMemory counts each token's input and output, and each received row and its result.
func (p *plan) leastMemory(b *batch) int64 {
	rows := 0
	for token := range b.routed.Tokens {
		ids, _ := b.routed.Token(token)
		for slot, id := range ids {
			sharesRow := func(other int32) bool { return other == id || !p.byExpert() && p.livesOn(other, p.owners[id]) }
			if id >= 0 && !slices.ContainsFunc(ids[:slot], sharesRow) {
				rows++
			}
		}
	}
	wire := p.rowBytes(rows)
	if p.quantized() {
		wire /= 2
	}
	return p.rowBytes(2*b.routed.Tokens+rows) + wire
}
