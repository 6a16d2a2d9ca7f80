package balance

import (
	"fmt"
	"slices"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// Table returns the [Experts][Width] entries of a dispatch.Placement for pe, out of pes PEs. Tokens take a row's entries in
// turn, so a replica appears as often as its share says, and at least once, so that it can take over from a lost one.
func (p Placement) Table(c Config, pe, pes int) ([]int32, error) {
	if pe < 0 || pe >= pes || pes > abi.MaxPEs {
		return nil, fmt.Errorf("balance: a table for PE %d of %d: give a rank below the number of PEs, which is up to %d", pe, pes, abi.MaxPEs)
	}
	c = c.withDefaults(pes)
	if err := c.check(); err != nil {
		return nil, err
	}
	if err := p.checkWhole(c); err != nil {
		return nil, err
	}
	return p.withShares().table(c, pe, pes), nil
}

func (p Placement) table(c Config, pe, pes int) []int32 {
	table := slices.Repeat([]int32{-1}, c.Experts*c.Width)
	for expert, slots := range p.replicas(c.Experts) {
		var shares []int64
		for _, slot := range slots {
			shares = append(shares, int64(p.Shares[slot]))
		}
		// A dispatch scans the row, so it is kept as short as the shares allow.
		if shares = lowestTerms(shares); sum(shares) > int64(c.Width) {
			shares = lowestTerms(apportion(shares, c.Width))
		}
		order := interleave(shares)
		// A dispatch starts PE p at entry p. Turning the row makes that entry p times the stride.
		turn := pe * (stride(len(order), pes) - 1)
		for entry := range order {
			table[expert*c.Width+entry] = int32(slots[order[(entry+turn)%len(order)]])
		}
	}
	return table
}

// stride returns how far apart in a row the PEs should start, so that even their small batches cover it between them.
// It shares no factor with the row's length, or all could start at the same replica.
func stride(entries, pes int) int {
	step := max(1, entries/pes)
	for entries > 0 && gcd(int64(step), int64(entries)) > 1 {
		step++
	}
	return step
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

func sum(values []int64) (total int64) {
	for _, value := range values {
		total += value
	}
	return total
}

// lowestTerms divides shares, in place, by their greatest common divisor.
func lowestTerms(shares []int64) []int64 {
	var divisor int64
	for _, share := range shares {
		divisor = gcd(divisor, share)
	}
	for i := range shares {
		shares[i] /= divisor
	}
	return shares
}

// apportion deals entries in proportion to shares, with at least one for each. It is Sainte-Laguë's method.
func apportion(shares []int64, entries int) []int64 {
	dealt := equalShares(len(shares))
	for range entries - len(shares) {
		next := 0
		for i := range shares {
			if shares[i]*(2*dealt[next]+1) > shares[next]*(2*dealt[i]+1) {
				next = i
			}
		}
		dealt[next]++
	}
	return dealt
}

// interleave returns each index as often as counts says, at even distances. A small batch reaches only
// a part of a row, so every run of entries must be in proportion too.
func interleave(counts []int64) (order []int) {
	total, credit := sum(counts), make([]int64, len(counts))
	for range total {
		next := 0
		for i, count := range counts {
			credit[i] += count
			if credit[i] > credit[next] {
				next = i
			}
		}
		credit[next] -= total
		order = append(order, next)
	}
	return order
}
