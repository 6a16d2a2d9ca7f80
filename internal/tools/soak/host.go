package soak

import (
	"math"
	"slices"
	"time"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

// A row starts with its PE and token, and the rest follows from those and the
// round's key, so any row can be checked alone, and a stale one shows. Values,
// factors and weights are small whole numbers: only the last sum is rounded.

func mix(key, source, token, index uint32) uint32 {
	x := key ^ source*0x9E3779B9 ^ token*0x85EBCA6B ^ index*0xC2B2AE35
	x = (x ^ x>>16) * 0x7FEB352D
	x = (x ^ x>>15) * 0x846CA68B
	return x ^ x>>16
}

func factor(maker uint32) float32 { return float32(1 + maker%3) }

func widen(x uint16) float32 { return math.Float32frombits(uint32(x) << 16) }

// row returns a token's values times scale. It lasts until the next call.
func (l *leg) row(source, token uint32, scale float32) []uint16 {
	for channel := range l.values {
		l.values[channel] = scale * float32(mix(l.args.Key, source, token, uint32(channel))%16)
	}
	l.values[0], l.values[1] = scale*float32(source), scale*float32(token)
	cpu.EncodeBF16(l.rounded, l.values)
	return l.rounded
}

// stepOnHost follows src/soak.cpp.
func (l *leg) stepOnHost() {
	for start := time.Now(); time.Since(start) < time.Duration(l.args.DelayNs); {
	}
	switch l.args.Step {
	case abi.SoakMake:
		l.makeTokens()
	case abi.SoakExperts:
		l.runExperts()
	default:
		l.checkOutput()
	}
}

func (l *leg) rowOf(b shmem.Buffer, index uint32) []uint16 {
	return shmem.View[uint16](b)[index*l.args.Hidden:][:l.args.Hidden]
}

func (l *leg) expect(got, want []uint16) {
	if !slices.Equal(got, want) {
		shmem.View[uint64](l.wrong)[0]++
	}
}

func (l *leg) makeTokens() {
	a := &l.args
	for token := range a.Tokens {
		copy(l.rowOf(l.tokens.Rows, token), l.row(a.Me, token, 1))
		copy(l.rowOf(l.out, token), l.row(a.Me, token, float32(math.NaN())))
	}
	for i := range a.Tokens * a.TopK {
		random := mix(^a.Key, a.Me, i, 0)
		shmem.View[int32](l.tokens.IDs)[i] = int32(random%(a.Experts+1)) - 1
		shmem.View[float32](l.tokens.Weights)[i] = float32(1 + random>>30)
	}
}

func (l *leg) runExperts() {
	ids := shmem.View[int32](l.batch.IDs)
	each := len(ids) / l.batch.Capacity
	for row := range l.args.Capacity {
		id := slices.Max(ids[int(row)*each:][:each])
		if id < 0 {
			continue
		}
		got, maker := l.rowOf(l.batch.Rows, row), l.args.Me
		if l.args.ByExpert != 0 {
			maker = uint32(id)
		}
		source, token := uint32(widen(got[0])), uint32(widen(got[1]))
		l.expect(got, l.row(source, token, 1))
		copy(l.rowOf(l.batch.Results, row), l.row(source, token, factor(maker)))
	}
}

func (l *leg) checkOutput() {
	a := &l.args
	for token := range a.Tokens {
		var total float32
		var counted [abi.MaxPEs]bool
		for i := token * a.TopK; i < (token+1)*a.TopK; i++ {
			id := shmem.View[int32](l.tokens.IDs)[i]
			if id < 0 {
				continue
			}
			pe := uint32(id) / a.Share
			if a.ByExpert != 0 {
				total += shmem.View[float32](l.tokens.Weights)[i] * factor(uint32(id))
			} else if !counted[pe] {
				total += factor(pe)
			}
			counted[pe] = true
		}
		l.expect(l.rowOf(l.out, token), l.row(a.Me, token, total))
	}
}
