package endpoint

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"
	"unsafe"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/proxy"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/kernels"
)

// Program is what the PEs of one process share on one GPU. Loading waits for
// running kernels, so all that most jobs use is loaded before the first launch.
type Program struct {
	Device   *hip.Device
	Geometry abi.Geometry
	Kernels  map[string]hip.Kernel
	// Sharers counts the PEs of the job on this GPU, and Locals those in this process.
	Sharers, Locals int

	proxy              *proxy.Client // nil on AMD, and unless some link uses packets
	asyncReader        *asyncReader
	blockScaled, tiled lateModule
}

func (p *Process) startGPUs(starting context.Context, pes []*PE, peers []Peer, block Span) error {
	programs := map[*hip.Device]*Program{}
	// Proxies stop first, while all that they map still exists.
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
		if programs[device] == nil {
			program, err := p.loadProgram(device, peers, pe.HostHeap)
			if err != nil {
				return err
			}
			programs[device] = program
		}
		program := programs[device]
		if device.Exclusive && pe.hasCopyEngine() && !pe.Multinode() {
			p.WhyNoQueues = fmt.Sprintf("the GPU of PE %d is in exclusive-process mode, which admits no proxy: start MPS, or use the default mode", pe.Me)
		} else if program.proxy == nil && needsProxyProcess(pe, device) {
			if err := p.startProxy(starting, program, pes, peers); err != nil {
				return err
			}
		}
		g := newGPU(pe, program)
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

func needsProxyProcess(pe *PE, device *hip.Device) bool {
	return pe.hasCopyEngine() && device.Vendor != hip.AMD || pe.Multinode() && NetworkThreads[device.Vendor] == nil
}

func (p *Process) loadProgram(device *hip.Device, peers []Peer, hostHeap bool) (*Program, error) {
	program := &Program{Device: device, Kernels: map[string]hip.Kernel{}}
	for pe, peer := range peers {
		// The members of a collective divide it by their waves, whose sizes would differ.
		if peer.Vendor != "" && peer.Vendor != device.Vendor {
			return nil, fmt.Errorf("shmem: the GPU of PE %d is %s's, and this process's is %s's: start the job on one vendor's GPUs",
				pe, peer.Vendor, device.Vendor)
		}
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
	p.OnClose(program.blockScaled.close)
	p.OnClose(program.tiled.close)
	if program.asyncReader, err = newAsyncReader(p, device); err != nil {
		return nil, err
	}
	at, err := module.Global("moeshmem_geometry")
	if err == nil {
		err = device.Download(0, shm.BytesOf(&program.Geometry), at)
	}
	if err == nil {
		program.Geometry, err = fitGeometry(program.Geometry, peers)
	}
	load := func(name string, threads, sharedBytes uint32) {
		if err == nil {
			program.Kernels[name], err = module.Kernel("moeshmem_"+name, int(threads), int(sharedBytes))
		}
	}
	load("word", program.Geometry.WaveSize, 0)
	load("transfer", program.Geometry.Threads, program.Geometry.SharedBytes)
	for _, name := range abi.ExchangeKernels() {
		load(name, program.Geometry.Threads, program.Geometry.SharedBytes)
	}
	return program, err
}

func (g *GPU) start(block Span) (err error) {
	stream, err := g.Device.NewStream()
	if err != nil {
		return err
	}
	g.current = stream
	g.own(func() error { return g.Device.DestroyStream(stream) })
	// abi.Local is in coherent memory, because AMD's copy engines write to it.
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
	own := abi.Region{Base: g.Heaps[g.Me].Device, Bytes: uint64(g.Heaps[g.Me].Len)}
	if err := g.Device.Upload(g.current, g.local(unsafe.Offsetof(abi.Local{}.OwnHeap)), shm.BytesOf(&own)); err != nil {
		return err
	}
	if g.reports, err = g.NewReports(uint64(g.local(unsafe.Offsetof(abi.Local{}.Claims))), g.explain); err != nil {
		return err
	}
	g.Context.Excluded = g.placeExcludedWord()
	if g.proxy != nil || g.Multinode() {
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
	g.setFaultSink()
	g.LinksChanged()
	return nil
}

// LinksChanged implements Endpoint. It updates what the PE's kernels are told.
func (g *GPU) LinksChanged() {
	g.DescribeLinks(&g.Context)
	g.setContext(g.Context)
}

// setContext sets what the kernels behind the host's calls are told.
func (g *GPU) setContext(c abi.Context) { g.transfer.Args.Context, g.word.Args.Context = c, c }

// SetTimeout changes the deadline of the PE's later one-sided calls, for tests that start with a long one.
func (g *GPU) SetTimeout(timeout time.Duration) {
	g.Timeout, g.Context.TimeoutNs = timeout, uint64(timeout)
	g.setContext(g.Context)
}

func (g *GPU) close() error {
	err := g.closeQueues()
	for address := range g.private {
		err = errors.Join(err, g.forget(address)())
	}
	for free := range g.owned {
		err = errors.Join(err, (*free)())
	}
	return err
}
