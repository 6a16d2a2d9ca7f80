package endpoint

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/size"
)

// Exportable rounds a size up to the driver's block, so that a handle exposes no other allocation.
func Exportable(bytes int64) int64 { return size.RoundUp(bytes, 2<<20) }

// Alloc implements Endpoint. Kernels know of few regions that packets can read, so short buffers get none,
// and some are kept for AllocForProxy.
func (g *GPU) Alloc(bytes int64) (Span, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	const keptForProxy = 8
	used := len(slices.DeleteFunc(slices.Clone(g.regions), func(r abi.Region) bool { return r.Bytes == 0 }))
	long := bytes >= g.Threshold || g.Multinode() && bytes > abi.RemoteShortBytes
	return g.alloc(bytes, g.hasProxy() && long && used < abi.MaxRegions-keptForProxy)
}

// AllocForProxy is Alloc for memory that the proxy, if there is one, must reach.
func (g *GPU) AllocForProxy(bytes int64) (Span, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.alloc(bytes, g.hasProxy())
}

func (g *GPU) alloc(bytes int64, forProxy bool) (Span, error) {
	if forProxy && g.proxy != nil && !g.HostHeap && g.Process.SharesFilesWithCards(g.Device) {
		return g.allocForCards(bytes)
	}
	reserved, malloc := bytes, g.Device.Malloc
	if forProxy {
		reserved, malloc = Exportable(bytes), g.Device.MallocCoherent // a network card may write it while kernels run
	}
	p, err := malloc(reserved)
	if err != nil {
		return Span{}, fmt.Errorf("shmem: allocating %d bytes on GPU %d: %w", bytes, g.Device.Ordinal, err)
	}
	span := Span{Device: uint64(p), Len: bytes}
	g.private[span.Device] = false
	if !forProxy {
		return span, nil
	}
	if g.proxy != nil {
		handle, err := g.Device.Export(p)
		if err == nil {
			err = g.proxy.RegisterDevice(p, bytes, handle)
		}
		if err != nil {
			return Span{}, errors.Join(err, g.release(span.Device))
		}
	}
	return span, g.addRegion(span)
}

// allocForCards gives the proxy process the memory as a file.
func (g *GPU) allocForCards(bytes int64) (Span, error) {
	memory, err := g.Device.Reserve(bytes)
	if err == nil {
		if err = memory.Create(); err != nil {
			err = errors.Join(err, memory.Free())
		}
	}
	if err != nil {
		return Span{}, fmt.Errorf("shmem: allocating %d bytes on GPU %d: %w", bytes, g.Device.Ordinal, err)
	}
	file, err := memory.Export()
	if err == nil {
		err = errors.Join(g.proxy.RegisterDeviceFile(memory.At, bytes, file), file.Close())
	}
	if err != nil {
		return Span{}, errors.Join(err, memory.Free())
	}
	span := Span{Device: uint64(memory.At), Len: bytes}
	g.ranges[span.Device] = memory
	return span, g.addRegion(span)
}

// addRegion notes private memory that the proxy reaches.
func (g *GPU) addRegion(span Span) error {
	if g.thread != nil {
		g.thread.Register(span.region())
	}
	g.private[span.Device] = true
	region := abi.Region{Base: span.Device, Bytes: uint64(span.Len)}
	if free := slices.Index(g.regions, abi.Region{}); free >= 0 {
		g.regions[free] = region
	} else if len(g.regions) < abi.MaxRegions {
		g.regions = append(g.regions, region)
	}
	return g.publishRegions()
}

// publishRegions tells kernels which sources need no staging.
func (g *GPU) publishRegions() error {
	count := uint32(len(g.regions))
	return errors.Join(
		g.Device.Upload(g.current, g.local(unsafe.Offsetof(abi.Local{}.Regions)), shm.Bytes(g.regions)),
		g.Device.Upload(g.current, g.local(unsafe.Offsetof(abi.Local{}.RegionCount)), shm.BytesOf(&count)))
}

// Release implements Endpoint.
func (g *GPU) Release(s Span) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.release(s.Device)
}

func (g *GPU) release(address uint64) (err error) {
	if g.private[address] {
		if i := slices.IndexFunc(g.regions, func(r abi.Region) bool { return r.Base == address }); i >= 0 {
			g.regions[i] = abi.Region{}
		}
		if err = g.publishRegions(); g.proxy != nil {
			err = errors.Join(err, g.proxy.UnregisterDevice(hip.Ptr(address)))
		}
		if g.thread != nil {
			err = errors.Join(err, g.thread.Unregister(address))
		}
	}
	return errors.Join(err, g.Process.whenSafe(g.forget(address)))
}

// forget drops private memory from the PE's records, and returns the call that frees it once every kernel has ended.
func (g *GPU) forget(address uint64) (free func() error) {
	memory := g.ranges[address]
	delete(g.private, address)
	if delete(g.ranges, address); memory != nil {
		return memory.FreeWhenIdle
	}
	return func() error { return g.Device.Free(hip.Ptr(address)) }
}

// own has the PE call free when it closes, unless the function that own returns is called first.
func (g *GPU) own(free func() error) (freeEarly func() error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.owned[&free] = true
	return func() error {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.owned, &free)
		return g.Process.whenSafe(free)
	}
}

// Copy implements Endpoint.
func (g *GPU) Copy(dst, src Span) error {
	stream := g.Stream()
	switch {
	case src.Len == 0 || dst.Host != nil && src.Host != nil:
		err := g.Device.Sync(stream)
		if err == nil {
			copy(dst.Host, src.Host)
		}
		return err
	case src.Host != nil:
		return g.Device.Upload(stream, hip.Ptr(dst.Device), src.Host)
	case dst.Host != nil:
		return g.Device.Download(stream, dst.Host, hip.Ptr(src.Device))
	}
	return g.Device.WhenIdle(stream, func() error { return g.Device.Copy(stream, hip.Ptr(dst.Device), hip.Ptr(src.Device), src.Len) })
}

// Fill implements Endpoint.
func (g *GPU) Fill(dst Span, value byte) error {
	stream := g.Stream()
	if dst.Host == nil && dst.Len > 0 {
		return g.Device.WhenIdle(stream, func() error { return g.Device.Fill(stream, hip.Ptr(dst.Device), value, dst.Len) })
	}
	err := g.Device.Sync(stream)
	if err == nil {
		fill(dst.Host, value)
	}
	return err
}
