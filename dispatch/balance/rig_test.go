package balance

import (
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/internal/tools/oracle"
	"github.com/moeshmem/moeshmem/shmem"
)

const hidden, topK, stepTokens = 8, 2, 24

// slotBytes has an array that goes as packets, in the heap, and one that goes as stores, in private memory.
var slotBytes = []int{130<<10 + 6, 5}

// rig is one PE's part of a layer. Its experts answer with the first byte of the weights in their slot.
type rig struct {
	*Balancer
	t        *testing.T
	exchange *dispatch.Exchange
	arrays   []Array
	random   *rand.Rand

	rows, ids, out shmem.Buffer
}

func weightsOf(expert int32, array int) []byte {
	data := Random(slotBytes[array], int(expert), array)
	data[0] = byte(expert + 1)
	return data
}

// newRig leaves every slot empty.
func newRig(t *testing.T, pe *shmem.PE, c Config) *rig {
	r := &rig{t: t, random: rand.New(rand.NewPCG(1, uint64(pe.Rank())))}
	_, most := c.LocalSlots(0, pe.Size())
	_, count := c.LocalSlots(pe.Rank(), pe.Size())
	for i, allocate := range []func(int64) (shmem.Buffer, error){pe.Malloc, pe.Alloc} {
		r.arrays = append(r.arrays, Array{Must(allocate(int64(most*slotBytes[i])))(t).Slice(0, int64(count*slotBytes[i])), int64(slotBytes[i])})
	}
	r.rows, r.out, r.ids = Must(pe.Alloc(2*hidden*stepTokens))(t), Must(pe.Alloc(2*hidden*stepTokens))(t), Must(pe.Alloc(4*topK*stepTokens))(t)
	r.exchange = Must(dispatch.New(pe, dispatch.Config{Hidden: hidden, Experts: c.Slots, TopK: topK, MaxTokens: stepTokens, Layout: dispatch.ByExpert, Maskable: true}))(t)
	r.restart(pe, c)
	return r
}

// restart stands for a new process in this PE's place, which has no weights and knows of no placement.
func (r *rig) restart(pe *shmem.PE, c Config) {
	if r.Balancer != nil {
		require.NoError(r.t, r.Close())
	}
	for _, a := range r.arrays {
		require.NoError(r.t, pe.Fill(a.Memory, oracle.Poison))
	}
	r.Balancer = Must(New(pe, c, r.arrays))(r.t)
}

// load writes the weights of a placement, as from a checkpoint.
func (r *rig) load(p Placement) {
	for i, expert := range p.Experts[r.first:][:r.count] {
		for array, a := range r.arrays {
			if expert != Empty {
				Write(r.t, r.pe, a.Memory.Slice(int64(i)*a.SlotBytes, a.SlotBytes), weightsOf(expert, array))
			}
		}
	}
	require.NoError(r.t, r.Adopt(p))
}

func (r *rig) requireWeights(p Placement) {
	require.Equal(r.t, p.Experts, r.Placement().Experts)
	for i, expert := range p.Experts[r.first:][:r.count] {
		for array, a := range r.arrays {
			if expert != Empty {
				Same(r.t, weightsOf(expert, array), Read[byte](r.t, r.pe, a.Memory.Slice(int64(i)*a.SlotBytes, a.SlotBytes)), "array %d of slot %d", array, r.first+i)
			}
		}
	}
}

func (r *rig) tokens() dispatch.Tokens {
	return dispatch.Tokens{Count: stepTokens, Rows: r.rows, IDs: r.ids, Placement: r.Table(), Load: r.Counters()}
}

// drawIDs favours the first experts.
func (r *rig) drawIDs() []int32 {
	ids, experts := make([]int32, topK*stepTokens), int32(r.config.Experts)
	for i := 0; i < len(ids); i += topK {
		ids[i] = r.random.Int32N(1 + r.random.Int32N(experts))
		ids[i+1] = (ids[i] + 1 + r.random.Int32N(experts-1)) % experts
	}
	Write(r.t, r.pe, r.ids, ids)
	return ids
}

// step checks that every token reaches the weights of its experts, and returns their ids.
func (r *rig) step() []int32 {
	ids := r.drawIDs()
	r.finishStep(ids, Must(r.exchange.Dispatch(r.pe.Stream(), r.tokens()))(r.t))
	return ids
}

func (r *rig) finishStep(ids []int32, batch dispatch.Batch) {
	t, pe := r.t, r.pe
	require.NoError(t, r.exchange.Wait(pe.Stream()))
	weights, results := Read[byte](t, pe, r.arrays[1].Memory), make([]uint16, batch.Capacity*hidden)
	for row, slot := range Read[int32](t, pe, batch.IDs) {
		if slot >= 0 {
			results[row*hidden] = oracle.ToBF16(float32(weights[(int(slot)-r.first)*slotBytes[1]]))
		}
	}
	Write(t, pe, batch.Results, results)
	require.NoError(t, pe.Fill(r.out, oracle.Poison))
	require.NoError(t, r.exchange.Combine(pe.Stream(), batch, r.out))
	require.NoError(t, r.exchange.Wait(pe.Stream()))
	out := Read[uint16](t, pe, r.out)
	for token := range stepTokens {
		require.EqualValues(t, ids[topK*token]+ids[topK*token+1]+2, oracle.FromBF16(out[token*hidden]), "token %d of PE %d", token, pe.Rank())
	}
}

func (r *rig) moveTo(p Placement) {
	require.NoError(r.t, r.Move(p))
	require.NoError(r.t, r.Commit())
	r.requireWeights(p)
}

// losing returns a call in which one PE stalls, and the others go on without it. That PE gets false.
func losing(lost int) func(r *rig) (survives bool) {
	stalled, masked := make(chan struct{}), make(chan struct{})
	wake := sync.OnceFunc(func() { close(masked) })
	return func(r *rig) bool {
		if r.pe.Rank() == lost {
			close(stalled)
			<-masked
			return false
		}
		defer wake()
		<-stalled
		require.NoError(r.t, r.pe.Mask(lost))
		require.NoError(r.t, r.exchange.Recover())
		return true
	}
}

// shuffled is the same on every PE. It may give a PE an expert twice.
func shuffled(c Config, seed uint64) Placement {
	random, p := rand.New(rand.NewPCG(seed, 0)), emptyPlacement(c.Slots)
	for i, slot := range random.Perm(c.Slots) {
		if p.Experts[slot], p.Shares[slot] = int32(i), 1+random.Int32N(40); i >= c.Experts {
			p.Experts[slot] = random.Int32N(int32(c.Experts)+1) - 1
		}
	}
	return p
}

func eachRig(t *testing.T, targets []Target, pes int, c Config, test func(t *testing.T) func(r *rig)) {
	Each(t, targets, func(t *testing.T, target Target) {
		body := test(t)
		target.Run(t, pes, func(pe *shmem.PE) {
			r := newRig(t, pe, c)
			defer func() { _ = r.Close() }()
			body(r)
		})
	})
}
