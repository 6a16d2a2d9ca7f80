package collective

import (
	"embed"
	"errors"
	"math/bits"
	"unsafe"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/backend"
	"github.com/moeshmem/moeshmem/internal/objects"
	"github.com/moeshmem/moeshmem/internal/size"
	"github.com/moeshmem/moeshmem/shmem"
)

//go:embed objects/*.ptx objects/*.co
var compiled embed.FS

// gpuRunner launches the kernels in src/.
type gpuRunner struct {
	*Communicator
	module  *hip.Module
	state   backend.Span
	reports *backend.Reports

	threads      int
	flat         hip.Call[abi.CollectiveArgs]
	reduce, push hip.Call[abi.DirectArgs]
	exact, fp8   hip.Call[abi.StagedArgs]
}

// newGPURunner returns a runner that can be closed, even with an error.
func newGPURunner(c *Communicator) (*gpuRunner, error) {
	g := &gpuRunner{Communicator: c, threads: min(int(c.gpu.Geometry.Threads), abi.MaxCollectiveThreads)}
	image, err := objects.For(compiled, "collective", c.gpu.Device.Arch)
	if err == nil {
		g.module, err = c.gpu.Device.Load(image)
	}
	if err == nil {
		g.state, err = c.gpu.Alloc(int64(unsafe.Sizeof(abi.CollectiveState{})))
	}
	if err == nil {
		g.reports, err = c.gpu.NewReports(g.state.Device + uint64(unsafe.Offsetof(abi.CollectiveState{}.Claims)))
	}
	if err != nil {
		return g, err
	}
	kernel := func(name string) hip.Kernel {
		k, missing := g.module.Kernel("collective_"+name, g.threads, 0)
		err = errors.Join(err, missing)
		return k
	}
	g.flat = hip.NewCall[abi.CollectiveArgs](kernel("flat"))
	g.reduce, g.push = hip.NewCall[abi.DirectArgs](kernel("reduce")), hip.NewCall[abi.DirectArgs](kernel("push"))
	g.exact, g.fp8 = hip.NewCall[abi.StagedArgs](kernel("staged")), hip.NewCall[abi.StagedArgs](kernel("fp8"))
	team, context := c.config.Team, c.gpu.Context
	for rank := range context.Heaps {
		if context.Heaps[rank] = c.gpu.Context.Heaps[c.info.Me]; rank < team.Size {
			context.Heaps[rank] = c.gpu.Context.Heaps[team.PE(rank)]
		}
	}
	for _, args := range []*abi.CollectiveArgs{g.flat.Args, &g.reduce.Args.Common, &g.push.Args.Common, &g.exact.Args.Common, &g.fp8.Args.Common} {
		*args = abi.CollectiveArgs{
			State: g.state.Device, Mail: uint64(c.mail), Flat: uint64(c.mail + c.layout.flat), FlatWords: uint32(c.layout.flatWords),
			Rank: uint32(c.rank), Team: abi.Team{Start: uint32(team.Start), Stride: uint32(team.Stride), Size: uint32(team.Size)},
			Reporter: g.reports.Reporter, Context: context,
		}
	}
	return g, errors.Join(err, c.gpu.Fill(g.state, 0))
}

func (g *gpuRunner) run(stream shmem.Stream, call *call) (abi.Status, error) {
	switch call.algorithm {
	case flat:
		return abi.Status{}, g.launchFlat(stream, call)
	case direct:
		return abi.Status{}, g.launchDirect(stream, call)
	}
	return abi.Status{}, g.launchStaged(stream, call)
}

func (c *call) fill(args *abi.CollectiveArgs) {
	args.Dst, args.Src, args.Chunk = uint64(c.dst.DevicePtr()), uint64(c.src.DevicePtr()), uint64(c.chunk)
	args.Header, args.Type, args.Reduction = c.header, uint32(c.typ), c.reduction()
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }

// workgroupsFor gives each workgroup at least so much of the work.
func (g *gpuRunner) workgroupsFor(work, each int64) int {
	if g.info.HostHeap {
		// A few fill that link, and their polls of a flag there take turns.
		each *= 16
	}
	return int(max(1, min(ceilDiv(work, each), int64(g.config.Workgroups))))
}

func (g *gpuRunner) launchFlat(stream shmem.Stream, call *call) error {
	args, p := g.flat.Args, call.flat
	call.fill(args)
	args.Parts, args.Part, args.First, args.Sources = uint32(p.parts), uint32(p.part), uint32(p.first), uint32(p.sources)
	if args.Refused = 0; call.kind == refused {
		args.Refused = 1
	}
	// A short kernel is bound by its instructions, so waves are spread thin, and one has only the headers.
	wave := int64(g.gpu.Geometry.WaveSize)
	dstParts, srcParts := g.parts(call.kind)
	tiles := max(dstParts, srcParts) * ceilDiv(call.chunk, wave*abi.FlatLaneBytes)
	workgroups := g.workgroupsFor(tiles, 3)
	return g.flat.LaunchEarly(stream, workgroups, min(int((ceilDiv(tiles, int64(workgroups))+1)*wave), g.threads))
}

func (g *gpuRunner) launchDirect(stream shmem.Stream, call *call) error {
	kernel, p := &g.push, call.direct
	moved := p.bytes * int64(bits.OnesCount64(p.stores))
	if call.kind.reduces() {
		kernel, moved = &g.reduce, p.bytes*int64(g.Size())
	}
	args := kernel.Args
	call.fill(&args.Common)
	args.Common.Chunk, args.SrcAt, args.DstAt, args.Stores, args.Packets = uint64(p.bytes), uint64(p.srcAt), uint64(p.dstAt), p.stores, p.packets
	// Long stretches suit the memory's pages, but an all-gather must find its own in the cache again.
	const longestStretch = 64 << 10
	workgroups := g.workgroupsFor(moved, 32*int64(g.threads))
	args.Stretch = uint64(min(size.RoundUp(max(1, ceilDiv(p.bytes, int64(workgroups))), abi.StretchUnit), longestStretch))
	return kernel.LaunchEarly(stream, workgroups, g.threads)
}

// launchStaged uses as many workgroups as every other member does.
func (g *gpuRunner) launchStaged(stream shmem.Stream, call *call) error {
	kernel, p := &g.exact, call.staged
	if call.algorithm == lowPrecision {
		kernel = &g.fp8
	}
	args := kernel.Args
	call.fill(&args.Common)
	capacity, scalesAt := g.layout.capacity(call)
	args.Scratch, args.Longest, args.Collect = uint64(g.mail+g.layout.scratch), uint64(p.longest), p.collect
	args.SlotBytes, args.Capacity, args.ScalesAt = uint32(g.layout.slotBytes), uint32(capacity), uint32(scalesAt)
	copy(args.Sends[:], p.sends)
	copy(args.Receives[:], p.receives)
	workgroups := g.workgroupsFor(p.longest, abi.StretchUnit)
	if args.Ragged = 0; call.kind == allToAllV {
		args.Ragged, workgroups = 1, g.config.Workgroups
	}
	return kernel.LaunchEarly(stream, workgroups, g.threads)
}

func (g *gpuRunner) reported() (abi.Status, bool) { return g.reports.Take() }

func (g *gpuRunner) engineReaches(b shmem.Buffer) bool {
	return g.gpu.Reaches(backend.Span{Device: uint64(b.DevicePtr()), Len: b.Len()})
}

func (g *gpuRunner) close() (err error) {
	if g.reports != nil {
		err = g.gpu.FreeReports(g.reports)
	}
	if g.state.Len > 0 {
		err = errors.Join(err, g.gpu.Release(g.state))
	}
	if g.module != nil {
		err = errors.Join(err, g.module.Close())
	}
	return err
}
