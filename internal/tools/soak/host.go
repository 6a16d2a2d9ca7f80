package soak

import (
	"math"
	"slices"
	"time"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/tools/oracle"
	"github.com/moeshmem/moeshmem/shmem"
)

// A row starts with its PE and token. The rest is a hash of those and the round's key, so any row can be checked
// alone, and a stale one differs. Values, factors and weights are small integers, so only the last sum is rounded.

func mix(key, source, token, index uint32) uint32 {
	x := key ^ source*0x9E3779B9 ^ token*0x85EBCA6B ^ index*0xC2B2AE35
	x = (x ^ x>>16) * 0x7FEB352D
	x = (x ^ x>>15) * 0x846CA68B
	return x ^ x>>16
}

func factor(producer uint32) float32 { return float32(1 + producer%3) }

// row returns a token's values times scale. It lasts until the next call.
func (r *run) row(source, token uint32, scale float32) []uint16 {
	for channel := range r.rounded {
		r.rounded[channel] = oracle.ToBF16(scale * float32(mix(r.args.Key, source, token, uint32(channel))%16))
	}
	r.rounded[0], r.rounded[1] = oracle.ToBF16(scale*float32(source)), oracle.ToBF16(scale*float32(token))
	return r.rounded
}

// stepOnHost does what src/soak.cpp does on a GPU.
func (r *run) stepOnHost() {
	for start := time.Now(); time.Since(start) < time.Duration(r.args.DelayNs); {
	}
	switch r.args.Step {
	case abi.SoakMake:
		r.makeTokens()
	case abi.SoakExperts:
		r.runExperts()
	default:
		r.checkOutput()
	}
}

func (r *run) rowOf(b shmem.Buffer, index uint32) []uint16 {
	return shmem.View[uint16](b)[index*r.args.Hidden:][:r.args.Hidden]
}

func (r *run) expect(got, want []uint16) {
	if !slices.Equal(got, want) {
		shmem.View[uint64](r.wrong)[0]++
	}
}

func (r *run) makeTokens() {
	a := &r.args
	for token := range a.Tokens {
		copy(r.rowOf(r.tokens.Rows, token), r.row(a.Me, token, 1))
		copy(r.rowOf(r.out, token), r.row(a.Me, token, float32(math.NaN())))
	}
	for i := range a.Tokens * a.TopK {
		random := mix(^a.Key, a.Me, i, 0)
		shmem.View[int32](r.tokens.IDs)[i] = int32(random%(a.Experts+1)) - 1
		shmem.View[float32](r.tokens.Weights)[i] = float32(1 + random>>30)
	}
}

func (r *run) runExperts() {
	ids := shmem.View[int32](r.batch.IDs)
	each := len(ids) / r.batch.Capacity
	for row := range r.args.Capacity {
		id := slices.Max(ids[int(row)*each:][:each])
		if id < 0 {
			continue
		}
		got, producer := r.rowOf(r.batch.Rows, row), r.args.Me
		if r.args.ByExpert != 0 {
			producer = uint32(id)
		}
		source, token := uint32(oracle.FromBF16(got[0])), uint32(oracle.FromBF16(got[1]))
		r.expect(got, r.row(source, token, 1))
		copy(r.rowOf(r.batch.Results, row), r.row(source, token, factor(producer)))
	}
}

func (r *run) checkOutput() {
	a := &r.args
	for token := range a.Tokens {
		var total float32
		ids := shmem.View[int32](r.tokens.IDs)[token*a.TopK:][:a.TopK]
		for _, term := range r.placement.Terms(ids, shmem.View[float32](r.tokens.Weights)[token*a.TopK:]) {
			total += term.Weight * factor(uint32(term.Producer))
		}
		r.expect(r.rowOf(r.out, token), r.row(a.Me, token, total))
	}
}
