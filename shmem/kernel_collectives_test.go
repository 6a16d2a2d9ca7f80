package shmem_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/testing/probe"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

const (
	teamMemoryBytes = 256 << 10
	// guardBytes follow each result, and must keep the kernel's poison.
	guardBytes = 32
)

// teamCall is a collective that a kernel calls on a team, with each member's input.
type teamCall struct {
	call, argument, count int
	inPlace               bool
	inputs                [][]byte // by rank
}

func drawValues[T shmem.Number](count int, draw func() T) []byte {
	values := make([]T, count)
	for i := range values {
		values[i] = draw()
	}
	return shm.Bytes(values)
}

func (c *teamCall) drawInputs(random *rand.Rand, members int) {
	for range members {
		var input []byte
		switch c.call {
		case abi.TeamProbeBarrier:
			input = Random(c.count, random.Int())
		case abi.TeamProbeBroadcast, abi.TeamProbeAllGather:
			input = Random(2*c.count, random.Int())
		case abi.TeamProbeAllToAll:
			input = Random(2*c.count*members, random.Int())
		case abi.TeamProbeReduceInt32: // a product of eight of these does not overflow
			input = drawValues(c.count, func() int32 { return random.Int32N(27) - 13 })
		case abi.TeamProbeReduceUint64:
			input = drawValues(c.count, random.Uint64)
		case abi.TeamProbeReduceFloat:
			input = drawValues(c.count, func() float32 { return float32(random.NormFloat64()) })
		default:
			input = drawValues(c.count, random.NormFloat64)
		}
		c.inputs = append(c.inputs, input)
	}
}

func arithmetic[T shmem.Number](op int, a, b T) T {
	return [...]T{abi.TeamProbeSum: a + b, abi.TeamProbeProduct: a * b, abi.TeamProbeMin: min(a, b), abi.TeamProbeMax: max(a, b)}[op]
}

func bitwise[T shmem.Word](op int, a, b T) T {
	if op < abi.TeamProbeAnd {
		return arithmetic(op, a, b)
	}
	return [...]T{abi.TeamProbeAnd: a & b, abi.TeamProbeOr: a | b, abi.TeamProbeXor: a ^ b}[op]
}

func inRankOrder[T shmem.Number](c teamCall, combine func(op int, a, b T) T) []byte {
	totals := slices.Clone(shm.View[T](c.inputs[0]))
	for _, input := range c.inputs[1:] {
		for i, term := range shm.View[T](input) {
			totals[i] = combine(c.argument, totals[i], term)
		}
	}
	return shm.Bytes(totals)
}

// result is the plain reference.
func (c teamCall) result(rank int) (all []byte) {
	switch c.call {
	case abi.TeamProbeBarrier:
		return c.inputs[(rank+len(c.inputs)-1)%len(c.inputs)]
	case abi.TeamProbeBroadcast:
		return c.inputs[c.argument]
	case abi.TeamProbeAllGather:
		return slices.Concat(c.inputs...)
	case abi.TeamProbeAllToAll:
		for _, input := range c.inputs {
			all = append(all, input[2*c.count*rank:][:2*c.count]...)
		}
		return all
	case abi.TeamProbeReduceInt32:
		return inRankOrder(c, bitwise[int32])
	case abi.TeamProbeReduceUint64:
		return inRankOrder(c, bitwise[uint64])
	case abi.TeamProbeReduceFloat:
		return inRankOrder(c, arithmetic[float32])
	}
	return inRankOrder(c, arithmetic[float64])
}

// drawTeamCalls gives every collective, and every operation on every type, in a random order.
func drawTeamCalls(random *rand.Rand, members int, long bool) (calls []teamCall) {
	for call := abi.TeamProbeBarrier; call <= abi.TeamProbeAllToAll; call++ {
		for _, count := range []int{0, 1, 1 + random.IntN(400), 1024 + random.IntN(2000)} {
			inPlace := (call == abi.TeamProbeBroadcast || call == abi.TeamProbeAllGather) && random.IntN(2) == 0
			calls = append(calls, teamCall{call: call, argument: random.IntN(members), count: count, inPlace: inPlace})
		}
	}
	for call := abi.TeamProbeReduceInt32; call <= abi.TeamProbeReduceDouble; call++ {
		for op := range abi.TeamProbeXor + 1 {
			if op < abi.TeamProbeAnd || call < abi.TeamProbeReduceFloat {
				count := []int{1 + random.IntN(9), random.IntN(700), 700 + random.IntN(3000)}[random.IntN(3)]
				calls = append(calls, teamCall{call: call, argument: op, count: count, inPlace: random.IntN(2) == 0})
			}
		}
	}
	calls = append(calls, teamCall{call: abi.TeamProbeReduceFloat})
	if long { // across machines this takes two whole rounds and a part of one
		calls = append(calls, teamCall{call: abi.TeamProbeReduceDouble, count: 2*teamMemoryBytes/8 + 3, inPlace: true})
	}
	random.Shuffle(len(calls), func(i, j int) { calls[i], calls[j] = calls[j], calls[i] })
	for i := range calls {
		calls[i].drawInputs(random, members)
	}
	return calls
}

// upload returns a copy of data that kernels can use.
func upload(m member, data []byte) shmem.Buffer {
	b := Must(m.Alloc(int64(len(data))))(m.t)
	Write(m.t, m.PE, b, data)
	return b
}

// teamProgram has a workgroup make the calls, all through the same two buffers. check compares their results.
func teamProgram(m member, team shmem.Team, calls []teamCall) (program abi.TeamProbeProgram, check func()) {
	const bufferBytes, late = 3 * teamMemoryBytes, 300 * time.Microsecond
	memory, dst, src := Must(m.Calloc(teamMemoryBytes))(m.t), Must(m.Malloc(bufferBytes))(m.t), Must(m.Malloc(bufferBytes))(m.t)
	rank := team.Rank(m.Rank())
	inputs, outputBytes := []byte{0}, uint64(0)
	steps, wanted := make([]abi.TeamProbeStep, len(calls)), make([][]byte, len(calls))
	for i, c := range calls {
		step := abi.TeamProbeStep{
			Input: uint64(len(inputs)), Src: probe.At(src), Dst: probe.At(dst), Output: outputBytes,
			Count: uint64(c.count), Call: uint32(c.call), Argument: uint32(c.argument),
		}
		if rank >= 0 { // another PE's call must leave the poison as it is
			inputs, wanted[i] = append(inputs, c.inputs[rank]...), c.result(rank)
			step.InputBytes = uint64(len(c.inputs[rank]))
		}
		if c.inPlace {
			if step.Src = step.Dst; c.call == abi.TeamProbeAllGather {
				step.Src += uint64(max(rank, 0)) * step.InputBytes
			}
		}
		if i%team.Size == rank {
			step.DelayNs = uint64(late)
		}
		wanted[i] = slices.Concat(wanted[i], bytes.Repeat([]byte{0xA5}, guardBytes))
		step.OutputBytes = uint64(len(wanted[i]))
		steps[i], outputBytes = step, outputBytes+step.OutputBytes
	}
	in, out := upload(m, inputs), upload(m, make([]byte, outputBytes))
	for i := range steps {
		steps[i].Input += probe.At(in)
		steps[i].Output += probe.At(out)
	}
	program = abi.TeamProbeProgram{
		Steps: probe.At(upload(m, shm.Bytes(steps))), Length: uint32(len(steps)), Memory: probe.At(memory),
		Team: abi.Team{Start: uint32(team.Start), Stride: uint32(team.Stride), Size: uint32(team.Size)},
	}
	return program, func() {
		got := Read[byte](m.t, m.PE, out)
		for i, c := range calls {
			Same(m.t, wanted[i], got[:len(wanted[i])], "PE %d, team %+v: step %d, call %d with %d on %d elements, in place %t",
				m.Rank(), team, i, c.call, c.argument, c.count, c.inPlace)
			got = got[len(wanted[i]):]
		}
	}
}

// Each team has a workgroup of its own, so each PE is in several teams' collectives at once.
func runTeams(t *testing.T, target Target, pes int) {
	target.Config.SDMAThreshold = 2048
	teams := []shmem.Team{{Start: 0, Stride: 1, Size: pes}, {Start: 0, Stride: 2, Size: (pes + 1) / 2}, {Start: pes / 3, Stride: 1, Size: pes - pes/3}}
	var calls [][]teamCall
	for i, team := range teams {
		calls = append(calls, drawTeamCalls(rand.New(rand.NewPCG(uint64(pes), uint64(i))), team.Size, i == 0))
	}
	target.Run(t, pes, func(pe *shmem.PE) {
		m, k := member{PE: pe, t: t}, Must(probe.LoadTeams(pe))(t)
		programs, checks := make([]abi.TeamProbeProgram, len(teams)), make([]func(), len(teams))
		for i, team := range teams {
			programs[i], checks[i] = teamProgram(m, team, calls[i])
		}
		table := upload(m, shm.Bytes(programs))
		m.ok(pe.Barrier())
		m.ok(k.Launch(table, len(teams)))
		m.ok(k.Close())
		for _, check := range checks {
			check()
		}
	})
}

func TestAKernelsCollectives(t *testing.T) {
	Label(t, Core)
	Each(t, []Target{GPU, GPUHost, GPUMultinode}, func(t *testing.T, target Target) {
		for _, pes := range []int{1, 2, 3, 8} {
			if pes >= target.Config.Split {
				t.Run(fmt.Sprint(pes), func(t *testing.T) { runTeams(t, target, pes) })
			}
		}
	})
}

func TestAKernelsCollectiveNamesAMissingMember(t *testing.T) {
	Each(t, []Target{GPU, GPUMultinode}, func(t *testing.T, target Target) {
		target.NeedsAClock(t)
		target.Run(t, 2, func(pe *shmem.PE) {
			m, k := member{PE: pe, t: t}, Must(probe.LoadTeams(pe))(t)
			for _, call := range []int{abi.TeamProbeBarrier, abi.TeamProbeAllToAll, abi.TeamProbeReduceDouble} {
				c := teamCall{call: call, count: 10}
				c.drawInputs(rand.New(rand.NewPCG(0, 0)), 2)
				program, _ := teamProgram(m, pe.World(), []teamCall{c})
				table := upload(m, shm.BytesOf(&program))
				m.ok(pe.Barrier())
				if pe.Rank() == 0 {
					SetTimeout(pe, 500*time.Millisecond)
					m.ok(k.Launch(table, 1))
					var late *shmem.TimeoutError
					require.ErrorAs(t, pe.Quiet(), &late)
					require.Equal(t, 1, late.Peer)
					SetTimeout(pe, target.With(2).Timeout)
				}
			}
			m.ok(k.Close())
		})
	})
}
