package endpoint

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
	"unsafe"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/proxy"
	"github.com/moeshmem/moeshmem/internal/rocm"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/kernels"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

// Program is what the PEs of one process share on one GPU. Loading waits for
// running kernels, so all of it is loaded before the first launch.
type Program struct {
	Device   *hip.Device
	Geometry abi.Geometry
	Kernels  map[string]hip.Kernel
	// Sharers counts the PEs of the job on this GPU, and Locals those in this process.
	Sharers, Locals int

	engine      *proxy.Client         // nil on AMD, and unless some link uses packets
	hardware    map[int][]*rocm.Queue // by PE and then peer
	asyncReader *asyncReader
}

func (n *Node) startGPUs(pes []*PE, members []member, controlMemory Span) error {
	programs := map[*hip.Device]*Program{}
	// Engines stop first, while all that they map still exists.
	defer n.onClose(func() (err error) {
		for _, program := range programs {
			if program.engine != nil {
				err = errors.Join(err, program.engine.Close())
			}
		}
		return err
	})
	for _, pe := range pes {
		device := members[pe.Me].device
		if pe.Multinode() && device.Vendor == hip.AMD {
			return errAMDAcrossMachines
		}
		if programs[device] == nil {
			program, err := n.loadProgram(device, members, pe.HostHeap)
			if err != nil {
				return err
			}
			programs[device] = program
		}
		program := programs[device]
		if (pe.hasCopyEngine() || pe.Multinode()) && program.engine == nil && device.Vendor != hip.AMD {
			if err := n.startEngine(program, pes, members); err != nil {
				return err
			}
		}
		g := &GPU{PE: pe, Program: program, private: map[uint64]bool{}, pinned: map[*Reports]bool{}, modules: map[*hip.Module]bool{}}
		n.onClose(g.close)
		if err := g.start(controlMemory); err != nil {
			return err
		}
		n.Endpoints = append(n.Endpoints, g)
	}
	for _, endpoint := range n.Endpoints {
		if g := endpoint.(*GPU); g.Device.Vendor == hip.AMD && g.hasCopyEngine() && n.WhyNoQueues == "" {
			if err := g.startHardwareQueues(members); err != nil {
				n.WhyNoQueues = err.Error()
			}
		}
	}
	return nil
}

func (n *Node) loadProgram(device *hip.Device, members []member, hostHeap bool) (*Program, error) {
	p := &Program{Device: device, Kernels: map[string]hip.Kernel{}, hardware: map[int][]*rocm.Queue{}}
	for _, m := range members {
		if m.GPU == device.UUID {
			p.Sharers++
		}
		if m.device == device {
			p.Locals++
		} else if m.device != nil && !hostHeap {
			if err := device.EnablePeer(m.device); err != nil {
				return nil, err
			}
		}
	}
	image, err := kernels.Object(device.Arch)
	if err != nil {
		return nil, err
	}
	module, err := device.Load(image)
	if err != nil {
		return nil, err
	}
	n.onClose(module.Close)
	if p.asyncReader, err = n.newAsyncReader(device); err != nil {
		return nil, err
	}
	at, err := module.Global("moeshmem_geometry")
	if err == nil {
		err = device.Download(0, shm.BytesOf(&p.Geometry), at)
	}
	load := func(name string, threads, sharedBytes uint32) {
		if err == nil {
			p.Kernels[name], err = module.Kernel("moeshmem_"+name, int(threads), int(sharedBytes))
		}
	}
	load("word", p.Geometry.WaveSize, 0)
	load("transfer", p.Geometry.Threads, p.Geometry.SharedBytes)
	for _, name := range abi.DispatchKernels {
		load(name, p.Geometry.Threads, p.Geometry.SharedBytes)
	}
	return p, err
}

func (n *Node) startEngine(p *Program, pes []*PE, members []member) (err error) {
	var served []int
	for pe, m := range members {
		if m.device == p.Device {
			served = append(served, pe)
		}
	}
	failed := func(err error) {
		err = fmt.Errorf("for PEs %v: %w", served, err)
		if len(served) == len(members) {
			n.Abort(err)
			return
		}
		// The others miss these PEs as they would any lost one, and can go on without them.
		pes[0].Log.Error("an engine ended", "error", err)
		for _, pe := range pes {
			if slices.Contains(served, pe.Me) {
				pe.engineEnded.Store(&err)
			}
		}
	}
	if p.engine, err = proxy.Open(p.Device, failed); err != nil {
		return err
	}
	context.AfterFunc(n.starting, func() { _ = p.engine.Close() }) // which ends the wait for its answer
	for _, m := range members {
		if m.unreachable {
			continue
		}
		base := hip.Ptr(m.heap.Device)
		if m.file != nil {
			err = p.engine.RegisterHost(base, m.file)
		} else {
			if m.device != nil {
				m.Handle, err = m.device.Export(base)
			}
			if err == nil {
				err = p.engine.RegisterDevice(base, m.heap.Len, m.Handle)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *GPU) start(controlMemory Span) (err error) {
	if g.ownStream, err = g.Device.NewStream(); err != nil {
		return err
	}
	g.stream = g.ownStream
	// AMD's engines write to it.
	local := Span{Len: int64(unsafe.Sizeof(abi.Local{}))}
	p, err := g.Device.MallocCoherent(local.Len)
	if err != nil {
		return err
	}
	local.Device, g.private[uint64(p)] = uint64(p), false
	g.Context = abi.Context{
		Local:     local.Device,
		Abort:     controlMemory.Device + uint64(unsafe.Offsetof(control{}.abort)),
		TimeoutNs: uint64(g.Timeout.Nanoseconds()),
		Liveness:  controlMemory.Device + uint64(unsafe.Offsetof(control{}.liveness)+uintptr(g.Me)*unsafe.Sizeof(abi.Liveness{})),
		Needs:     math.MaxUint64,
		Me:        uint32(g.Me),
		PEs:       uint32(g.PEs),
		First:     uint32(g.Home.First),
		Near:      uint32(g.Home.Count),
	}
	for i, heap := range g.Heaps[g.Home.First:][:g.Home.Count] {
		g.Context.Heaps[i] = heap.Device
	}
	// The copy also loads the driver's own copy kernel, before any of ours can be waiting.
	reserve := g.Heaps[g.Me].Slice(0, abi.HeapReserve)
	if err := errors.Join(g.Fill(local, 0), g.Fill(reserve, 0), g.Copy(reserve, local.Slice(0, reserve.Len))); err != nil {
		return err
	}
	if g.reports, err = g.NewReports(uint64(g.local(unsafe.Offsetof(abi.Local{}.Claims))), g.explain); err != nil {
		return err
	}
	g.Context.FaultSink, g.Context.Excluded = g.reports.FaultSink, g.placeExcludedWord()
	if g.engine != nil {
		if err := g.startQueues(); err != nil {
			return err
		}
	}
	if g.hasCopyEngine() {
		staging, err := g.alloc(abi.StagingSlots*abi.StagingSlotBytes, g.engine != nil)
		if err != nil {
			return err
		}
		g.Context.Staging = staging.Device
	}
	g.transfer, g.word = hip.NewCall[abi.HostArgs](g.Kernels["transfer"]), hip.NewCall[abi.HostArgs](g.Kernels["word"])
	g.linksChanged()
	g.word.Args.Result = g.Context.FaultSink.Status + uint64(unsafe.Offsetof(reportPage{}.result))
	return nil
}

// linksChanged also tells the PE's kernels.
func (g *GPU) linksChanged() {
	g.PE.linksChanged()
	g.describeLinks(&g.Context)
	g.setContext(g.Context)
}

// setContext sets what the kernels behind the host's calls are told.
func (g *GPU) setContext(c abi.Context) { g.transfer.Args.Context, g.word.Args.Context = c, c }

// SetTimeout changes the deadline of the PE's later one-sided calls, for tests, which need longer to start.
func (g *GPU) SetTimeout(timeout time.Duration) {
	g.Timeout, g.Context.TimeoutNs = timeout, uint64(timeout)
	g.setContext(g.Context)
}

// FirstCursor is where the rings of a GPU start. Tests raise it to age them.
var FirstCursor uint64

// startQueues gives the PE the rings that the engine process drains.
func (g *GPU) startQueues() (err error) {
	queues := make([]abi.Queue, g.PEs)
	if g.hasCopyEngine() {
		err = g.startRings(queues[g.Home.First:][:g.Home.Count])
	}
	if err == nil && g.Multinode() {
		err = g.startNetwork(queues)
	}
	if err != nil {
		return err
	}
	// A heap in host memory is no source for a copy engine: the copy would not cross the link.
	if heap := g.Heaps[g.Me]; !g.HostHeap {
		g.regions = append(g.regions, abi.Region{Base: heap.Device, Bytes: uint64(heap.Len)})
	}
	return errors.Join(g.Device.Upload(g.stream, g.local(unsafe.Offsetof(abi.Local{}.Queues)), shm.Bytes(queues)), g.publishRegions())
}

const ringAndCursors = sdma.PacketsOffset + RingBytes

// startRings gives the PE a ring for each near PE, in pinned memory that the engine shares.
func (g *GPU) startRings(queues []abi.Queue) error {
	file, err := shm.Create("rings", ringAndCursors*int64(len(queues)))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if g.Rings, err = g.Node.mapFile(file, g.Device); err != nil {
		return err
	}
	for i := range queues {
		queues[i] = newRing(g.Rings.Slice(ringAndCursors*int64(i), ringAndCursors))
	}
	return g.engine.AddRings(g.place(), file)
}

// newRing sets the cursors of the ring at the start of memory, and returns the kernels' side of it.
func newRing(memory Span) abi.Queue {
	*shm.At[uint64](memory.Host[sdma.DoorbellOffset:]), *shm.At[uint64](memory.Host[sdma.ReadPtrOffset:]) = FirstCursor, FirstCursor
	at := memory.Device
	return abi.Queue{
		Ring: at + sdma.PacketsOffset, RingBytes: RingBytes, ReadPtr: at + sdma.ReadPtrOffset,
		WritePtr: at + sdma.DoorbellOffset, Doorbell: at + sdma.DoorbellOffset,
		Reserved: FirstCursor, Committed: FirstCursor, Drained: FirstCursor,
	}
}

func (g *GPU) close() error {
	err := g.closeQueues()
	for address := range g.private {
		err = errors.Join(err, g.Device.Free(hip.Ptr(address)))
	}
	for reports := range g.pinned {
		err = errors.Join(err, reports.free(g.Device))
	}
	for module := range g.modules {
		err = errors.Join(err, module.Close())
	}
	if g.ownStream != 0 {
		err = errors.Join(err, g.Device.DestroyStream(g.ownStream))
	}
	return err
}
