// Package soak runs rounds of dispatch and combine with random shapes, routing
// and delays, and checks every one where its data lies: on the GPU, or on the CPU.
package soak

import (
	"cmp"
	"embed"
	"errors"
	"math/rand/v2"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/kernels"
	"github.com/moeshmem/moeshmem/shmem"
)

//go:embed objects
var compiled embed.FS

const (
	mostTokens, mostHidden, mostTopK, mostShare = 24, 8192, 8, 4
	// A GPU's queue is let run dry this often, so that an error ends the soak soon.
	roundsPerWait = 64
)

var layouts = []dispatch.Layout{dispatch.ByRank, dispatch.ByExpert, dispatch.Compact, dispatch.Masked}

// HeapBytes returns a heap that holds any leg.
func HeapBytes(pes int) (most int64) {
	for _, layout := range layouts {
		c := dispatch.Config{Hidden: mostHidden, Experts: mostShare * pes, TopK: mostTopK, MaxTokens: mostTokens, Layout: layout}
		footprint, _ := dispatch.Size(c, pes, true) // a number of PEs that it refuses is refused again at the start
		across, _ := dispatch.SizeAcross(c, pes, 1)
		most = max(most, footprint.Heap, across.Heap)
	}
	return most
}

// Soak is one PE's part.
type Soak struct {
	pe         *shmem.PE
	seed       uint64
	workgroups int
	tokens     dispatch.Tokens
	out, wrong shmem.Buffer
	module     *hip.Module // nil on the CPU
	call       hip.Call[abi.SoakArgs]
	// spoil lets a test damage a round before a step.
	spoil func(step uint32, batch dispatch.Batch)
}

// New is collective.
func New(pe *shmem.PE, seed uint64, workgroups int) (_ *Soak, err error) {
	alloc := func(bytes int64) shmem.Buffer {
		b, allocErr := pe.Alloc(bytes)
		err = cmp.Or(err, allocErr, pe.Fill(b, 0))
		return b
	}
	const rowsBytes, listBytes = 2 * mostTokens * mostHidden, 4 * mostTokens * mostTopK
	s := &Soak{
		pe: pe, seed: seed, workgroups: workgroups, out: alloc(rowsBytes), wrong: alloc(8),
		tokens: dispatch.Tokens{Rows: alloc(rowsBytes), IDs: alloc(listBytes), Weights: alloc(listBytes)},
	}
	if err = cmp.Or(err, pe.Barrier()); err != nil || pe.Device() == nil {
		return s, err
	}
	image, err := kernels.ObjectIn(compiled, "soak", pe.Device().Arch)
	if err == nil {
		s.module, err = pe.Device().Load(image)
	}
	if err != nil {
		return nil, err
	}
	kernel, err := s.module.Kernel("soak_step", 256, 0)
	s.call = hip.NewCall[abi.SoakArgs](kernel)
	return s, cmp.Or(err, pe.Barrier())
}

// Close is collective.
func (s *Soak) Close() error {
	if s.module == nil {
		return nil
	}
	return errors.Join(s.pe.Barrier(), s.module.Close(), s.pe.Barrier())
}

// Wrong returns this PE's mismatches so far: rows on the CPU, and values on a GPU.
func (s *Soak) Wrong() (uint64, error) {
	count := []uint64{0}
	err := s.pe.Copy(shmem.HostBuffer(count), s.wrong)
	return count[0], err
}

// leg is some rounds on one exchange.
type leg struct {
	*Soak
	args    abi.SoakArgs
	batch   dispatch.Batch
	values  []float32
	rounded []uint16
}

// drawShape gives every fourth leg rows that are long enough for runs on both sides of the 128 KiB rule.
func drawShape(shared *rand.Rand, number, pes int) dispatch.Config {
	c := dispatch.Config{
		Hidden: 8 + 8*shared.IntN(32), Experts: pes * (1 + shared.IntN(mostShare)), TopK: 1 + shared.IntN(mostTopK),
		MaxTokens: 1 + shared.IntN(mostTokens), Layout: layouts[shared.IntN(len(layouts))], Maskable: shared.IntN(4) == 0,
	}
	if number%4 == 0 {
		c.Hidden, c.MaxTokens = mostHidden-c.Hidden, mostTokens
	}
	return c
}

// Leg runs rounds on a new exchange, whose shape follows from the seed and number. It is collective.
func (s *Soak) Leg(number, rounds int) error {
	// PEs agree on the shape and on each round's key, and on nothing else.
	shared := rand.New(rand.NewPCG(s.seed, uint64(number)))
	own := rand.New(rand.NewPCG(shared.Uint64(), uint64(s.pe.Rank())))
	c := drawShape(shared, number, s.pe.Size())
	c.Workgroups = s.workgroups
	ex, err := dispatch.New(s.pe, c)
	if err != nil {
		return err
	}
	l := &leg{Soak: s, values: make([]float32, c.Hidden), rounded: make([]uint16, c.Hidden), args: abi.SoakArgs{
		Rows: at(s.tokens.Rows), IDs: at(s.tokens.IDs), Weights: at(s.tokens.Weights), Out: at(s.out), Wrong: at(s.wrong),
		Me: uint32(s.pe.Rank()), Hidden: uint32(c.Hidden), Experts: uint32(c.Experts), Share: uint32(c.Experts / s.pe.Size()), TopK: uint32(c.TopK),
	}}
	if c.Layout == dispatch.ByExpert || c.Layout == dispatch.Masked {
		l.args.ByExpert = 1
	}
	for round := 1; err == nil && round <= rounds; round++ {
		l.args.Key, l.args.Tokens = shared.Uint32(), uint32(own.IntN(c.MaxTokens+1))
		if err = l.round(ex, own); err == nil && (round%roundsPerWait == 0 || round == rounds) {
			err = ex.Wait(s.pe.Stream())
		}
	}
	if err != nil {
		return err
	}
	return ex.Close()
}

func at(b shmem.Buffer) uint64 { return uint64(b.DevicePtr()) }

func (l *leg) round(ex *dispatch.Exchange, own *rand.Rand) (err error) {
	stream, tokens := l.pe.Stream(), l.tokens
	tokens.Count = int(l.args.Tokens)
	if err := l.step(abi.SoakMake, own); err != nil {
		return err
	}
	if own.IntN(2) == 0 {
		l.batch, err = ex.Dispatch(stream, tokens)
	} else if l.batch, err = ex.DispatchSend(stream, tokens); err == nil {
		err = ex.DispatchReceive(stream, l.batch)
	}
	if err != nil {
		return err
	}
	l.args.Received, l.args.ReceivedIDs, l.args.Results = at(l.batch.Rows), at(l.batch.IDs), at(l.batch.Results)
	l.args.Capacity = uint32(l.batch.Capacity)
	if err = l.step(abi.SoakExperts, own); err == nil && own.IntN(2) == 0 {
		err = ex.CombineSend(stream, l.batch)
	}
	if err = cmp.Or(err, ex.Combine(stream, l.batch, l.out)); err != nil {
		return err
	}
	return l.step(abi.SoakCheck, own)
}

func (l *leg) step(step uint32, own *rand.Rand) error {
	const longestDelayNs = 50000
	if l.args.Step, l.args.DelayNs = step, 0; own.IntN(16) == 0 {
		l.args.DelayNs = own.Uint32N(longestDelayNs)
	}
	if l.spoil != nil {
		l.spoil(step, l.batch)
	}
	if l.module == nil {
		l.stepOnHost()
		return nil
	}
	*l.call.Args = l.args
	return l.call.Launch(l.pe.Stream(), cmp.Or(l.workgroups, max(1, l.pe.Device().Units/l.pe.Size())))
}
