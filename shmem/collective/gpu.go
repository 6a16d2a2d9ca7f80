package collective

import (
	"embed"
	"errors"
	"math/bits"
	"unsafe"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/size"
	"github.com/moeshmem/moeshmem/kernels"
	"github.com/moeshmem/moeshmem/shmem"
)

//go:embed objects/*.ptx objects/*.co
var compiled embed.FS

// gpuRunner launches the kernels in src/.
type gpuRunner struct {
	*Communicator
	module  *hip.Module
	state   endpoint.Span
	reports *endpoint.Reports

	launches     uint64
	threads      int
	flat         hip.Call[abi.CollectiveArgs]
	reduce, push hip.Call[abi.DirectArgs]
	exact, fp8   hip.Call[abi.StagedArgs]
	// A multinode team uses only these two.
	exactPuts, fp8Puts hip.Call[abi.PutsArgs]
	// An elastic team uses only these two, and no other team has them.
	exactElastic, fp8Elastic hip.Call[abi.ElasticArgs]

	transfers  hip.Call[abi.TransfersArgs]
	packets    hip.Call[abi.PacketsArgs]
	pushStaged hip.Call[abi.DirectArgs]
	channels   endpoint.Span // of abi.ChannelState
}

func newGPURunner(c *Communicator) (*gpuRunner, error) {
	g := &gpuRunner{Communicator: c, threads: min(int(c.gpu.Geometry.Threads), abi.MaxCollectiveThreads)}
	program, load := "collective", g.loadOrdinary
	if c.config.Elastic {
		program, load = "elastic", g.loadElastic
	}
	image, err := kernels.ObjectIn(compiled, program, c.gpu.Device.Arch)
	if err == nil {
		g.module, err = c.life.Load(image)
	}
	if err == nil {
		// An ElasticState begins with a CollectiveState.
		g.state, err = c.life.Own(c.gpu.Alloc(int64(unsafe.Sizeof(abi.ElasticState{}))))
	}
	if err == nil {
		g.reports, err = c.life.OwnReports(c.gpu.NewReports(g.state.Device+uint64(unsafe.Offsetof(abi.CollectiveState{}.Claims)), c.explain))
	}
	if err == nil {
		err = g.loadTransfers()
	}
	if err != nil {
		return g, err
	}
	team := c.config.Team
	load(func(name string) hip.Kernel {
		k, missing := g.module.Kernel("collective_"+name, g.threads, 0)
		err = errors.Join(err, missing)
		return k
	}, abi.CollectiveArgs{
		State: g.state.Device, Mail: uint64(c.mail), Flat: uint64(c.mail + c.layout.flat), FlatWords: uint32(c.layout.flatWords),
		Rank: uint32(c.rank), Team: abi.Team{Start: uint32(team.Start), Stride: uint32(team.Stride), Size: uint32(team.Size)},
		FaultSink: g.reports.FaultSink, Context: c.gpu.Context,
	})
	return g, errors.Join(err, c.gpu.Fill(g.state, 0))
}

func (g *gpuRunner) loadOrdinary(kernel func(name string) hip.Kernel, common abi.CollectiveArgs) {
	g.flat = hip.NewCall[abi.CollectiveArgs](kernel("flat"))
	g.reduce, g.push = hip.NewCall[abi.DirectArgs](kernel("reduce")), hip.NewCall[abi.DirectArgs](kernel("push"))
	g.exact, g.fp8 = hip.NewCall[abi.StagedArgs](kernel("staged")), hip.NewCall[abi.StagedArgs](kernel("fp8"))
	g.exactPuts, g.fp8Puts = hip.NewCall[abi.PutsArgs](kernel("puts")), hip.NewCall[abi.PutsArgs](kernel("puts_fp8"))
	team, context := g.config.Team, &common.Context
	for i := range g.info.Home.Count {
		if !g.isMember(g.info.Home.First + i) {
			context.Needs &^= 1 << i
		}
	}
	for rank := 0; !g.multinode() && rank < len(context.Heaps); rank++ {
		if context.Heaps[rank] = g.info.Heaps[g.info.Me].Device; rank < team.Size {
			context.Heaps[rank] = g.info.Heaps[team.PE(rank)].Device
		}
	}
	for _, args := range []*abi.PutsArgs{g.exactPuts.Args, g.fp8Puts.Args} {
		args.FirstNear, args.NearRanks, args.Gateways = uint32(g.firstNear), uint32(g.nearRanks), g.gateways
	}
	for _, args := range []*abi.CollectiveArgs{
		g.flat.Args, &g.reduce.Args.Common, &g.push.Args.Common, &g.exact.Args.Rounds.Common, &g.fp8.Args.Rounds.Common,
		&g.exactPuts.Args.Rounds.Common, &g.fp8Puts.Args.Rounds.Common, &g.packets.Args.Staged.Rounds.Common, &g.pushStaged.Args.Common,
	} {
		*args = common
	}
}

func (g *gpuRunner) loadElastic(kernel func(name string) hip.Kernel, common abi.CollectiveArgs) {
	g.exactElastic, g.fp8Elastic = hip.NewCall[abi.ElasticArgs](kernel("elastic")), hip.NewCall[abi.ElasticArgs](kernel("elastic_fp8"))
	common.Context.Needs = 0
	for _, args := range []*abi.ElasticArgs{g.exactElastic.Args, g.fp8Elastic.Args} {
		args.Puts.Rounds.Common, args.Excluded = common, common.Context.Abort-control.AbortOffset+control.ExcludedOffset
	}
}

// reset keeps the count of reports, which the host's record goes on from.
func (g *gpuRunner) reset() error {
	const kept = int64(unsafe.Offsetof(abi.CollectiveState{}.Finished))
	state := abi.ElasticState{Skipped: g.unreachable()}
	return errors.Join(g.gpu.Fill(g.channels, 0),
		g.gpu.Device.Upload(g.gpu.Stream(), hip.Ptr(g.state.Device)+hip.Ptr(kept), shm.BytesOf(&state)[kept:]))
}

func (g *gpuRunner) absent() (ranks abi.PESet, err error) {
	at := g.state.Slice(int64(unsafe.Offsetof(abi.ElasticState{}.View)), int64(unsafe.Sizeof(ranks)))
	err = g.gpu.Peek(shm.View[uint32](shm.BytesOf(&ranks)), at)
	return ranks, err
}

func (g *gpuRunner) run(stream shmem.Stream, call *call) (abi.Status, error) {
	switch {
	case g.config.Elastic:
		return abi.Status{}, g.launchElastic(stream, call)
	case g.multinode():
		return abi.Status{}, g.launchPuts(stream, call)
	case call.algorithm == flat:
		return abi.Status{}, g.launchFlat(stream, call)
	case call.algorithm == direct:
		return abi.Status{}, g.launchDirect(stream, call)
	case call.algorithm == packets:
		return abi.Status{}, g.launchPackets(stream, call)
	}
	return abi.Status{}, g.launchStaged(stream, call)
}

func (g *gpuRunner) fill(args *abi.CollectiveArgs, c *call) {
	g.launches++
	args.Output, args.Ticket = uint64(c.output(g.rank).Len()), g.launches<<abi.TicketShift+1
	args.Dst, args.Src, args.Chunk = uint64(c.dst.DevicePtr()), uint64(c.src.DevicePtr()), uint64(c.chunk)
	args.Header, args.Type, args.Reduction = c.header, uint32(c.typ), c.reduction()
	args.Refused = bit(c.kind == refused)
}

func bit(set bool) uint32 {
	if set {
		return 1
	}
	return 0
}

// workgroupsFor gives each workgroup at least so much of the work.
func (g *gpuRunner) workgroupsFor(work, each int64) int {
	if g.info.HostHeap {
		// A few workgroups fill the link to host memory, and more would only delay each other's polls.
		each *= 16
	}
	return int(max(1, min(ceilDiv(work, each), int64(g.config.Workgroups))))
}

func (g *gpuRunner) launchFlat(stream shmem.Stream, call *call) error {
	args, p := g.flat.Args, call.flat
	g.fill(args, call)
	args.Parts, args.Part, args.First, args.Sources = uint32(p.parts), uint32(p.part), uint32(p.first), uint32(p.sources)
	// A short kernel is bound by its instruction count, so each wave gets one tile, and one more wave has the headers.
	wave := int64(g.gpu.Geometry.WaveSize)
	dstParts, srcParts := g.parts(call.signature)
	tiles := max(dstParts, srcParts) * ceilDiv(call.chunk, wave*abi.FlatLaneBytes)
	workgroups := g.workgroupsFor(tiles, 3)
	return g.flat.LaunchEarly(stream, workgroups, min(int((ceilDiv(tiles, int64(workgroups))+1)*wave), g.threads))
}

func (g *gpuRunner) launchDirect(stream shmem.Stream, call *call) error {
	kernel, p := &g.push, call.direct
	moved := p.bytes * int64(bits.OnesCount64(p.stores))
	if call.kind.reduces() {
		kernel, moved = &g.reduce, p.bytes*int64(g.Size())
	} else if p.throughStaging {
		kernel = &g.pushStaged
	}
	args := kernel.Args
	g.fill(&args.Common, call)
	args.Common.Chunk, args.SrcAt, args.DstAt, args.Stores, args.Packets = uint64(p.bytes), uint64(p.srcAt), uint64(p.dstAt), p.stores, p.packets
	// Long stripes suit DRAM's pages, but an all-gather reads each stripe once for each rank, so it must fit in the
	// cache.
	const maxStripe = 64 << 10
	workgroups := g.workgroupsFor(moved, 32*int64(g.threads))
	if p.packets != 0 && p.stores&^(1<<g.rank) == 0 {
		workgroups = 1 // the one that submits also copies the member's own share
	}
	args.Stripe = uint64(min(size.RoundUp(max(1, ceilDiv(p.bytes, int64(workgroups))), abi.StripeUnit), maxStripe))
	if p.throughStaging {
		args.Stripe = abi.StagingSlotBytes
	}
	return kernel.LaunchEarly(stream, workgroups, g.threads)
}

// launchStaged must use as many workgroups as every other member, because those of the same index work together.
func (g *gpuRunner) launchStaged(stream shmem.Stream, call *call) error {
	kernel, p := &g.exact, call.staged
	if call.algorithm == lowPrecision {
		kernel = &g.fp8
	}
	args := kernel.Args
	capacity, scalesAt := g.layout.capacity(call)
	g.fillRounds(&args.Rounds, call, capacity, scalesAt)
	copy(args.Sends[:], p.sends)
	copy(args.Receives[:], p.receives)
	workgroups := g.workgroupsFor(p.longest, abi.StripeUnit)
	if call.kind == allToAllV {
		workgroups = g.config.Workgroups
	}
	return kernel.LaunchEarly(stream, workgroups, g.threads)
}

func (g *gpuRunner) fillRounds(args *abi.RoundArgs, call *call, capacity, scalesAt int64) {
	g.fill(&args.Common, call)
	args.Scratch, args.Longest, args.Collect = uint64(g.mail+g.layout.scratch), uint64(call.staged.longest), call.staged.collect
	args.SlotBytes, args.Capacity, args.ScalesAt = uint32(g.layout.headerBytes+g.layout.slotBytes), uint32(capacity), uint32(scalesAt)
	args.Ragged = bit(call.kind == allToAllV)
}

func (g *gpuRunner) launchPuts(stream shmem.Stream, call *call) error {
	kernel := &g.exactPuts
	if call.algorithm == lowPrecision {
		kernel = &g.fp8Puts
	}
	return kernel.LaunchEarly(stream, g.fillPuts(kernel.Args, call), g.threads)
}

func (g *gpuRunner) launchElastic(stream shmem.Stream, call *call) error {
	kernel := &g.exactElastic
	if call.algorithm == lowPrecision {
		kernel = &g.fp8Elastic
	}
	kernel.Args.NeedsRoot = bit(call.kind.hasRoot())
	return kernel.LaunchEarly(stream, g.fillPuts(&kernel.Args.Puts, call), g.threads)
}

// fillPuts returns the number of workgroups, which may differ from the other members'.
func (g *gpuRunner) fillPuts(args *abi.PutsArgs, call *call) (workgroups int) {
	p := &call.staged
	stripe, scalesAt := g.layout.evenRounds(call)
	g.fillRounds(&args.Rounds, call, stripe, scalesAt)
	args.Slice, args.Shared, args.Root = uint64(p.slice), bit(p.shared), uint32(call.root)
	// Portions are whole units, so they also cover a stripe of an elastic tree, whose slices grow as it loses members.
	used := min(stripe, max(1, p.slice, pack(&args.Sends, p.sends), pack(&args.Receives, p.receives)))
	portion := size.RoundUp(ceilDiv(used, int64(g.workgroupsFor(used*int64(g.Size()), 32*int64(g.threads)))), abi.StripeUnit)
	args.Portion = uint32(portion)
	return int(ceilDiv(used, portion))
}

// pack stores adjacent ranges as their ends, and returns the length of the longest.
func pack(into *abi.PackedRanges, ranges []abi.Range) (longest int64) {
	var end uint64
	for rank, r := range ranges {
		end, longest = end+r.Bytes, max(longest, int64(r.Bytes))
		into.Low[rank+1], into.High[rank+1] = uint32(end), uint8(end>>32)
	}
	return longest
}

func (g *gpuRunner) reported() (abi.Status, bool) { return g.reports.Take() }

func (g *gpuRunner) queueReaches(b shmem.Buffer) bool {
	return g.gpu.Reaches(endpoint.Span{Device: uint64(b.DevicePtr()), Len: b.Len()})
}
