package main

// #include "bridge.h"
import "C"

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/bootstrap"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/shmem"
)

// openPE is what a moeshmem_pe names.
type openPE struct {
	*shmem.PE
	life
	turn    sync.Mutex
	closing atomic.Bool
	// children maps the handle of each exchange, communicator and context to the object.
	children sync.Map
}

func onPE(handle C.moeshmem_pe, call func(pe *openPE) error) C.moeshmem_status {
	return onHandle("PE", handle.id, func(pe *openPE) error { return pe.during("PE", func() error { return call(pe) }) })
}

// collectively runs a call that every PE makes. If the call fails before its rendezvous, this tells the other PEs,
// which would otherwise wait for it or pair it with a later call.
func collectively(handle C.moeshmem_pe, call func(pe *openPE) error) C.moeshmem_status {
	return onPE(handle, func(pe *openPE) error {
		return pe.inTurn(func() error {
			info := endpoint.Of(pe.PE).Info()
			before := info.Collectives()
			err := call(pe)
			if err != nil && info.Collectives() == before {
				_ = pe.Refuse() // a later call reports any failure of this
			}
			return err
		})
	})
}

// inTurn serialises collective calls, as the Go package requires.
func (pe *openPE) inTurn(call func() error) error {
	pe.turn.Lock()
	defer pe.turn.Unlock()
	return call()
}

// peConfig returns what it could read even with an error, since refuseToStart needs the all-gather.
func peConfig(from *C.moeshmem_pe_config) (shmem.Config, error) {
	c := onHeap[C.moeshmem_pe_config]()
	err := read("config", from, c)
	config := shmem.Config{
		PEs: int(c.pes), Rank: int(c.rank), HeapBytes: int64(c.heap_bytes),
		Backend:       choose(c.backend, "", shmem.CPU, shmem.GPU, shmem.Auto),
		Heap:          choose(c.heap, "", shmem.DeviceHeap, shmem.HostHeap),
		SDMA:          choose(c.sdma, "", shmem.SDMAAuto, shmem.SDMAAlways, shmem.SDMAOff, shmem.SDMAOn),
		SDMAThreshold: int64(c.sdma_threshold), Timeout: time.Duration(c.timeout_ns), Split: int(c.split),
		FailStream: c.fail_stream != 0,
		Elastic:    c.elastic != 0, MaxPEs: int(c.max_pes), Join: c.join != 0,
	}
	if c.all_gather != nil {
		config.AllGather = func(mine []byte) ([][]byte, error) {
			all := make([]byte, config.PEs*len(mine))
			theirs := *(*C.uintptr_t)(unsafe.Pointer(&c.all_gather_context))
			if code := C.bridge_all_gather(c.all_gather, theirs, unsafe.Pointer(&mine[0]), unsafe.Pointer(&all[0]), C.size_t(len(mine))); code != 0 {
				return nil, fmt.Errorf("it returned %d", code)
			}
			return slices.Collect(slices.Chunk(all, len(mine))), nil
		}
	}
	if err != nil {
		return config, err
	}
	config.Invitation = C.GoString(c.invitation)
	if c.device_count != 0 && (c.devices == nil || c.device_count < 0) {
		return config, fmt.Errorf("moeshmem: config->device_count is %d: give that many config->devices", c.device_count)
	}
	for _, ordinal := range unsafe.Slice(c.devices, c.device_count) {
		config.Devices = append(config.Devices, int(ordinal))
	}
	return config, nil
}

// onHeap keeps a value off the stack, where the runtime takes a small integer in a pointer for corruption.
//
//go:noinline
func onHeap[T any]() *T { return new(T) }

//export moeshmem_pe_open
func moeshmem_pe_open(from *C.const_pe_config, handle *C.moeshmem_pe) C.moeshmem_status {
	return guard(func() error {
		config, err := peConfig(from)
		if handle == nil {
			err = missing("pe")
		} else if handle.id = 0; err == nil {
			if err = adoptEnvironment(); err != nil {
				err = fmt.Errorf("%w: %w", errStart, err)
			}
		}
		if err != nil {
			refuseToStart(config, err)
			return err
		}
		config.Logger = logger(config.FailStream, os.Stderr)
		pe, err := initUnlessInterrupted(config)
		if err != nil {
			return fmt.Errorf("%w: %w", errStart, err)
		}
		handle.id = C.uint64_t(register(&openPE{PE: pe}))
		return nil
	})
}

// refuseToStart takes the PE's turn in the caller's all-gather, where the others would wait with no deadline.
func refuseToStart(config shmem.Config, cause error) {
	if config.AllGather == nil {
		return
	}
	if identity, err := bootstrap.FromAllGather(config.Rank, config.PEs, config.AllGather); err == nil {
		bootstrap.Refuse(context.Background(), identity, cause)
	}
}

//export moeshmem_pe_describe
func moeshmem_pe_describe(handle C.moeshmem_pe, to *C.moeshmem_pe_info) C.moeshmem_status {
	return onPE(handle, func(pe *openPE) error {
		theirs, err := bytesOf("info", to)
		if err != nil {
			return err
		}
		info := C.moeshmem_pe_info{
			rank: C.int64_t(pe.Rank()), pes: C.int64_t(pe.Size()), device: -1,
			uses_packets: flag(pe.UsesPackets()), stream: C.moeshmem_stream(pe.Stream()),
			fp8: flag(pe.Device().FP8() == hip.FNUZ),
		}
		if device := pe.Device(); device != nil {
			info.device = C.int64_t(device.Ordinal)
		}
		info.least_near_pes = info.pes
		for _, machine := range pe.Machines() {
			info.least_near_pes = min(info.least_near_pes, C.int64_t(machine.Size))
			if info.machines++; machine.Rank(pe.Rank()) >= 0 {
				info.first_near, info.near_pes = C.int64_t(machine.Start), C.int64_t(machine.Size)
			}
		}
		write(theirs, &info)
		return nil
	})
}

//export moeshmem_pe_counters
func moeshmem_pe_counters(handle C.moeshmem_pe, to *C.moeshmem_counters, count C.int64_t) C.moeshmem_status {
	return onPE(handle, func(pe *openPE) error {
		if int(count) != pe.Size() {
			return fmt.Errorf("moeshmem: count is %d: give links for all %d PEs", count, pe.Size())
		}
		first, err := bytesOf("links", to)
		if err != nil {
			return err
		}
		links, err := pe.Counters()
		for peer, link := range links {
			theirs := unsafe.Slice((*byte)(unsafe.Add(unsafe.Pointer(to), peer*len(first))), len(first))
			copy(theirs, first[:sizeField])
			write(theirs, &C.moeshmem_counters{
				store_puts: C.uint64_t(link.StorePuts), store_bytes: C.uint64_t(link.StoreBytes),
				packets: C.uint64_t(link.Packets), packet_bytes: C.uint64_t(link.PacketBytes), ring_full: C.uint64_t(link.RingFull),
				peer_wait_ns: C.uint64_t(link.PeerWait), queue_wait_ns: C.uint64_t(link.QueueWait),
			})
		}
		return err
	})
}

//export moeshmem_kernel_context
func moeshmem_kernel_context(handle C.moeshmem_pe, to unsafe.Pointer, bytes *C.int64_t) C.moeshmem_status {
	return onPE(handle, func(pe *openPE) (err error) {
		const ours = C.int64_t(unsafe.Sizeof(shmem.KernelContext{}))
		switch {
		case bytes == nil:
			return missing("bytes")
		case to == nil:
			*bytes = ours
			return nil
		case *bytes != ours:
			return fmt.Errorf("moeshmem: the kernel's context has %d bytes and the library's %d: build with this library's headers", *bytes, ours)
		}
		*(*shmem.KernelContext)(to), err = pe.KernelContext()
		return err
	})
}

func flag(set bool) C.int64_t {
	if set {
		return 1
	}
	return 0
}

//export moeshmem_barrier
func moeshmem_barrier(handle C.moeshmem_pe) C.moeshmem_status {
	return collectively(handle, func(pe *openPE) error { return pe.Barrier() })
}

//export moeshmem_barrier_max
func moeshmem_barrier_max(handle C.moeshmem_pe, value *C.uint32_t) C.moeshmem_status {
	return collectively(handle, func(pe *openPE) error {
		if value == nil {
			return missing("value")
		}
		if err := pe.Quiet(); err != nil {
			return err
		}
		all, err := control.GatherValues(&endpoint.Of(pe.PE).Info().PE, int64(*value))
		if err == nil {
			*value = C.uint32_t(slices.Max(all))
		}
		return err
	})
}

func (pe *openPE) team(t C.moeshmem_team) shmem.Team {
	return cmp.Or(shmem.Team{Start: int(t.start), Stride: int(t.stride), Size: int(t.size)}, pe.World())
}

//export moeshmem_team_barrier
func moeshmem_team_barrier(handle C.moeshmem_pe, team C.moeshmem_team) C.moeshmem_status {
	return onPE(handle, func(pe *openPE) error { return pe.TeamBarrier(pe.team(team)) })
}

//export moeshmem_barrier_on_stream
func moeshmem_barrier_on_stream(handle C.moeshmem_pe, stream C.moeshmem_stream, team C.moeshmem_team) C.moeshmem_status {
	return onPE(handle, func(pe *openPE) error { return pe.BarrierOnStream(shmem.Stream(stream), pe.team(team)) })
}

//export moeshmem_pe_refuse
func moeshmem_pe_refuse(handle C.moeshmem_pe) C.moeshmem_status {
	return collectively(handle, func(pe *openPE) error { return pe.Refuse() })
}

//export moeshmem_pe_abort
func moeshmem_pe_abort(handle C.moeshmem_pe, reason *C.const_char) C.moeshmem_status {
	// It takes no lock, as the calls that it is meant to end hold them.
	return onHandle("PE", handle.id, func(pe *openPE) error {
		pe.Abort(fmt.Errorf("%q", C.GoString(reason))) // the quotes keep translate out of the caller's text
		return nil
	})
}

func (pe *openPE) leave() error {
	return pe.end(func() error {
		var err error
		for id, object := range pe.children.Range {
			handles.Delete(id)
			if c, ok := object.(*ownContext); ok {
				err = errors.Join(err, c.Close())
			}
		}
		if err = errors.Join(err, endpoint.Depart(endpoint.Of(pe.PE))); !errors.Is(err, shmem.ErrAborted) && !errors.Is(err, shmem.ErrMasked) {
			return err
		}
		return nil
	})
}

//export moeshmem_pe_leave
func moeshmem_pe_leave(handle C.moeshmem_pe) C.moeshmem_status {
	return onHandle("PE", handle.id, (*openPE).leave)
}

//export moeshmem_pe_close
func moeshmem_pe_close(handle C.moeshmem_pe) C.moeshmem_status {
	return guard(func() error {
		pe, err := find[openPE]("PE", uint64(handle.id))
		if err != nil || pe.closing.Swap(true) {
			return nil
		}
		defer handles.Delete(uint64(handle.id)) // until then, an abort can end the wait
		return errors.Join(pe.leave(), pe.Close())
	})
}
