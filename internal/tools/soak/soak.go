// Package soak runs rounds of dispatch and combine with random shapes, routing and delays. It checks each round on
// the PE's own device, because a copy to the host would synchronise the PEs and hide races.
package soak

import (
	"cmp"
	"embed"
	"math/rand/v2"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/tools/peutil"
	"github.com/moeshmem/moeshmem/internal/tools/workload"
	"github.com/moeshmem/moeshmem/shmem"
)

//go:embed objects
var compiled embed.FS

const (
	mostTokens, mostHidden, mostTopK, mostShare = 24, 8192, 8, 4
	// The host waits for the GPU after this many rounds, so that an error ends the soak soon.
	roundsPerWait = 64
)

var layouts = []dispatch.Layout{dispatch.ByRank, dispatch.ByExpert, dispatch.Compact, dispatch.Masked}

// HeapBytes returns a heap that holds the exchange of any Run.
func HeapBytes(pes int) (most int64) {
	for _, layout := range layouts {
		c := dispatch.Config{Hidden: mostHidden, Experts: mostShare * pes, TopK: mostTopK, MaxTokens: mostTokens, Layout: layout}
		footprint, _ := dispatch.Size(c, pes, true) // start-up reports a bad number of PEs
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
	program    *peutil.Program
	call       hip.Call[abi.SoakArgs]
	// spoil lets a test damage a round before a step.
	spoil func(step uint32, batch dispatch.Batch)
}

// New allocates a PE's buffers and loads its kernel. It is collective.
func New(pe *shmem.PE, seed uint64, workgroups int) (s *Soak, err error) {
	const rowsBytes, listBytes = 2 * mostTokens * mostHidden, 4 * mostTokens * mostTopK
	arena := peutil.Arena{PE: pe}
	zeros := func(bytes int) shmem.Buffer { return arena.Upload(shmem.HostBuffer(make([]byte, bytes))) }
	s = &Soak{
		pe: pe, seed: seed, workgroups: workgroups, out: zeros(rowsBytes), wrong: zeros(8),
		tokens: dispatch.Tokens{Rows: zeros(rowsBytes), IDs: zeros(listBytes), Weights: zeros(listBytes)},
	}
	if s.program, err = peutil.Load(pe, compiled, "soak", map[string]peutil.Block{"soak_step": {Threads: 256}}); s.program != nil {
		s.call = hip.NewCall[abi.SoakArgs](s.program.Kernels["soak_step"])
	}
	return s, cmp.Or(arena.Err, err)
}

// Close is collective.
func (s *Soak) Close() error { return s.program.Close() }

// Wrong returns this PE's mismatches so far: rows on the CPU, and values on a GPU.
func (s *Soak) Wrong() (uint64, error) {
	count := []uint64{0}
	err := s.pe.Copy(shmem.HostBuffer(count), s.wrong)
	return count[0], err
}

// run is a series of rounds on one exchange.
type run struct {
	*Soak
	placement workload.Placement
	args      abi.SoakArgs
	batch     dispatch.Batch
	rounded   []uint16
}

// drawShape gives every fourth run rows that are long enough for segments on both sides of the 128 KiB rule.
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

// Run does rounds on a new exchange, whose shape follows from the seed and number. It is collective.
func (s *Soak) Run(number, rounds int) error {
	// PEs agree on the shape and on each round's key, and on nothing else.
	shared := rand.New(rand.NewPCG(s.seed, uint64(number)))
	own := rand.New(rand.NewPCG(shared.Uint64(), uint64(s.pe.Rank())))
	c := drawShape(shared, number, s.pe.Size())
	c.Workgroups = s.workgroups
	ex, err := dispatch.New(s.pe, c)
	if err != nil {
		return err
	}
	r := &run{Soak: s, placement: workload.Place(c, s.pe.Size()), rounded: make([]uint16, c.Hidden), args: abi.SoakArgs{
		Rows: at(s.tokens.Rows), IDs: at(s.tokens.IDs), Weights: at(s.tokens.Weights), Out: at(s.out), Wrong: at(s.wrong),
		Me: uint32(s.pe.Rank()), Hidden: uint32(c.Hidden), Experts: uint32(c.Experts), Share: uint32(c.Experts / s.pe.Size()), TopK: uint32(c.TopK),
	}}
	if r.placement.ByExpert {
		r.args.ByExpert = 1
	}
	for round := 1; err == nil && round <= rounds; round++ {
		r.args.Key, r.args.Tokens = shared.Uint32(), uint32(own.IntN(c.MaxTokens+1))
		if err = r.round(ex, own); err == nil && (round%roundsPerWait == 0 || round == rounds) {
			err = ex.Wait(s.pe.Stream())
		}
	}
	if err != nil {
		return err
	}
	return ex.Close()
}

func at(b shmem.Buffer) uint64 { return uint64(b.DevicePtr()) }

func (r *run) round(ex *dispatch.Exchange, own *rand.Rand) (err error) {
	stream, tokens := r.pe.Stream(), r.tokens
	tokens.Count = int(r.args.Tokens)
	if err := r.step(abi.SoakMake, own); err != nil {
		return err
	}
	if own.IntN(2) == 0 {
		r.batch, err = ex.Dispatch(stream, tokens)
	} else if r.batch, err = ex.DispatchSend(stream, tokens); err == nil {
		err = ex.DispatchReceive(stream, r.batch)
	}
	if err != nil {
		return err
	}
	r.args.Received, r.args.ReceivedIDs, r.args.Results = at(r.batch.Rows), at(r.batch.IDs), at(r.batch.Results)
	r.args.Capacity = uint32(r.batch.Capacity)
	if err = r.step(abi.SoakExperts, own); err == nil && own.IntN(2) == 0 {
		err = ex.CombineSend(stream, r.batch)
	}
	if err = cmp.Or(err, ex.Combine(stream, r.batch, r.out)); err != nil {
		return err
	}
	return r.step(abi.SoakCheck, own)
}

func (r *run) step(step uint32, own *rand.Rand) error {
	const longestDelayNs = 50000
	if r.args.Step, r.args.DelayNs = step, 0; own.IntN(16) == 0 {
		r.args.DelayNs = own.Uint32N(longestDelayNs)
	}
	if r.spoil != nil {
		r.spoil(step, r.batch)
	}
	if r.program == nil {
		r.stepOnHost()
		return nil
	}
	*r.call.Args = r.args
	return r.call.Launch(r.pe.Stream(), cmp.Or(r.workgroups, max(1, r.pe.Device().Units/r.pe.Size())))
}
