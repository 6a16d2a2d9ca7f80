package endpoint

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"
	"unsafe"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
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

	proxy       *proxy.Client         // nil on AMD, and unless some link uses packets
	hardware    map[int][]*rocm.Queue // by PE and then peer
	asyncReader *asyncReader
}

func (p *Process) startGPUs(starting context.Context, pes []*PE, peers []Peer, block Span) error {
	programs := map[*hip.Device]*Program{}
	// Engines stop first, while all that they map still exists.
	defer p.OnClose(func() (err error) {
		for _, program := range programs {
			if program.proxy != nil {
				err = errors.Join(err, program.proxy.Close())
			}
		}
		return err
	})
	for _, pe := range pes {
		device := peers[pe.Me].Device
		if pe.Multinode() && device.Vendor == hip.AMD {
			return errAMDAcrossMachines
		}
		if programs[device] == nil {
			program, err := p.loadProgram(device, peers, pe.HostHeap)
			if err != nil {
				return err
			}
			programs[device] = program
		}
		program := programs[device]
		if (pe.hasCopyEngine() || pe.Multinode()) && program.proxy == nil && device.Vendor != hip.AMD {
			if err := p.startProxy(starting, program, pes, peers); err != nil {
				return err
			}
		}
		g := &GPU{PE: pe, Program: program, private: map[uint64]bool{}, pinned: map[*Reports]bool{}, modules: map[*hip.Module]bool{}}
		p.OnClose(g.close)
		if err := g.start(block); err != nil {
			return err
		}
		p.Endpoints = append(p.Endpoints, g)
	}
	for _, e := range p.Endpoints {
		if g := e.(*GPU); g.Device.Vendor == hip.AMD && g.hasCopyEngine() && p.WhyNoQueues == "" {
			if err := g.startHardwareQueues(peers); err != nil {
				p.WhyNoQueues = err.Error()
			}
		}
	}
	return nil
}

func (p *Process) loadProgram(device *hip.Device, peers []Peer, hostHeap bool) (*Program, error) {
	program := &Program{Device: device, Kernels: map[string]hip.Kernel{}, hardware: map[int][]*rocm.Queue{}}
	for _, peer := range peers {
		if peer.GPU == device.UUID {
			program.Sharers++
		}
		if peer.Device == device {
			program.Locals++
		} else if peer.Device != nil && !hostHeap {
			if err := device.EnablePeer(peer.Device); err != nil {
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
	p.OnClose(module.Close)
	if program.asyncReader, err = newAsyncReader(p, device); err != nil {
		return nil, err
	}
	at, err := module.Global("moeshmem_geometry")
	if err == nil {
		err = device.Download(0, shm.BytesOf(&program.Geometry), at)
	}
	load := func(name string, threads, sharedBytes uint32) {
		if err == nil {
			program.Kernels[name], err = module.Kernel("moeshmem_"+name, int(threads), int(sharedBytes))
		}
	}
	load("word", program.Geometry.WaveSize, 0)
	load("transfer", program.Geometry.Threads, program.Geometry.SharedBytes)
	for _, name := range abi.DispatchKernels {
		load(name, program.Geometry.Threads, program.Geometry.SharedBytes)
	}
	return program, err
}

func (p *Process) startProxy(starting context.Context, program *Program, pes []*PE, peers []Peer) (err error) {
	var served []int
	for pe, peer := range peers {
		if peer.Device == program.Device {
			served = append(served, pe)
		}
	}
	failed := func(err error) {
		err = fmt.Errorf("for PEs %v: %w", served, err)
		if len(served) == len(peers) {
			p.Abort(err)
			return
		}
		// The others miss these PEs as they would any lost one, and can go on without them.
		pes[0].Log.Error("an engine ended", "error", err)
		for _, pe := range pes {
			if slices.Contains(served, pe.Me) {
				pe.proxyFailure.Store(&err)
			}
		}
	}
	if program.proxy, err = proxy.Open(program.Device, failed); err != nil {
		return err
	}
	context.AfterFunc(starting, func() { _ = program.proxy.Close() }) // which ends the wait for its answer
	for _, peer := range peers {
		if peer.Heap.Len == 0 {
			continue
		}
		base := hip.Ptr(peer.Heap.Device)
		if peer.File != nil {
			err = program.proxy.RegisterHost(base, peer.File)
		} else {
			if peer.Device != nil {
				peer.Handle, err = peer.Device.Export(base)
			}
			if err == nil {
				err = program.proxy.RegisterDevice(base, peer.Heap.Len, peer.Handle)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *GPU) start(block Span) (err error) {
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
		Abort:     block.Device + control.AbortOffset,
		TimeoutNs: uint64(g.Timeout.Nanoseconds()),
		Liveness:  block.Device + control.LivenessOffset + uint64(uintptr(g.Me)*unsafe.Sizeof(abi.Liveness{})),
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
	if g.proxy != nil {
		if err := g.startQueues(); err != nil {
			return err
		}
	}
	if g.hasCopyEngine() {
		staging, err := g.alloc(abi.StagingSlots*abi.StagingSlotBytes, g.proxy != nil)
		if err != nil {
			return err
		}
		g.Context.Staging = staging.Device
	}
	g.transfer, g.word = hip.NewCall[abi.HostArgs](g.Kernels["transfer"]), hip.NewCall[abi.HostArgs](g.Kernels["word"])
	g.LinksChanged()
	g.word.Args.Result = g.Context.FaultSink.Status + uint64(unsafe.Offsetof(reportPage{}.result))
	return nil
}

// LinksChanged implements Endpoint. It also tells the PE's kernels.
func (g *GPU) LinksChanged() {
	g.PE.LinksChanged()
	g.DescribeLinks(&g.Context)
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
	return g.Process.mapNewFile("rings", ringAndCursors*int64(len(queues)), g.Device, func(rings Span, file *os.File) error {
		g.Rings = rings
		for i := range queues {
			queues[i] = newRing(rings.Slice(ringAndCursors*int64(i), ringAndCursors))
		}
		return g.proxy.AddRings(g.place(), file)
	})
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
