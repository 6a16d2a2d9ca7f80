package main

// #include "bridge.h"
import "C"

import (
	"unsafe"

	"github.com/moeshmem/moeshmem/shmem"
	"github.com/moeshmem/moeshmem/shmem/collective"
)

// communicator is what a moeshmem_communicator names.
type communicator struct {
	*collective.Communicator
	child
}

func onCommunicator(handle C.moeshmem_communicator, call func(c *communicator) error) C.moeshmem_status {
	return guard(func() error {
		c, err := find[communicator]("communicator", uint64(handle.id))
		if err != nil {
			return err
		}
		return c.use("communicator", func() error { return call(c) })
	})
}

//export moeshmem_communicator_open
func moeshmem_communicator_open(of C.moeshmem_pe, from *C.const_communicator_config, handle *C.moeshmem_communicator) C.moeshmem_status {
	return collectively(of, func(pe *member) error {
		if handle == nil {
			return missing("communicator")
		}
		handle.id = 0
		var c C.moeshmem_communicator_config
		if err := read("config", from, &c); err != nil {
			return err
		}
		opened, err := collective.New(pe.PE, collective.Config{
			Team:      shmem.Team{Start: int(c.team_start), Stride: int(c.team_stride), Size: int(c.team_size)},
			FlatBytes: int64(c.flat_bytes), ScratchBytes: int64(c.scratch_bytes), Workgroups: int(c.workgroups),
			AllGatherSDMABytes: int64(c.all_gather_sdma_bytes), AllToAllSDMABytes: int64(c.all_to_all_sdma_bytes),
			LowPrecision: c.low_precision != 0, LowPrecisionBytes: int64(c.low_precision_bytes),
		})
		if err == nil {
			handle.id = C.uint64_t(pe.adopt(&communicator{Communicator: opened, child: child{pe: pe}}))
		}
		return err
	})
}

//export moeshmem_communicator_close
func moeshmem_communicator_close(handle C.moeshmem_communicator) C.moeshmem_status {
	return guard(func() error {
		if c, err := find[communicator]("communicator", uint64(handle.id)); err == nil {
			return c.close(uint64(handle.id), func() error { return c.pe.inTurn(c.Close) })
		}
		return nil
	})
}

// elements wraps chunks of count elements. A bad pointer or count gives a buffer that the call
// refuses in its turn, so that no member waits for it.
func (c *communicator) elements(p unsafe.Pointer, chunks int, count C.int64_t, kind C.moeshmem_type) shmem.Buffer {
	const mostElements = 1 << 46
	if count < 0 || count > mostElements || (p == nil && count > 0) {
		return unusable
	}
	bytes := int64(1)
	switch kind {
	case C.MOESHMEM_TYPE_FLOAT32:
		bytes = 4
	case C.MOESHMEM_TYPE_BFLOAT16, C.MOESHMEM_TYPE_FLOAT16:
		bytes = 2
	}
	return c.pe.wrap(p, int64(chunks)*int64(count)*bytes)
}

//export moeshmem_all_reduce
func moeshmem_all_reduce(handle C.moeshmem_communicator, stream C.moeshmem_stream, dst unsafe.Pointer, src *C.const_void,
	count C.int64_t, kind C.moeshmem_type, op C.moeshmem_reduction,
) C.moeshmem_status {
	return onCommunicator(handle, func(c *communicator) error {
		to, from := c.elements(dst, 1, count, kind), c.elements(unsafe.Pointer(src), 1, count, kind)
		return c.AllReduce(shmem.Stream(stream), to, from, collective.Type(kind), collective.Op(op))
	})
}

//export moeshmem_reduce_scatter
func moeshmem_reduce_scatter(handle C.moeshmem_communicator, stream C.moeshmem_stream, dst unsafe.Pointer, src *C.const_void,
	each C.int64_t, kind C.moeshmem_type, op C.moeshmem_reduction,
) C.moeshmem_status {
	return onCommunicator(handle, func(c *communicator) error {
		to, from := c.elements(dst, 1, each, kind), c.elements(unsafe.Pointer(src), c.Size(), each, kind)
		return c.ReduceScatter(shmem.Stream(stream), to, from, collective.Type(kind), collective.Op(op))
	})
}

//export moeshmem_all_gather
func moeshmem_all_gather(handle C.moeshmem_communicator, stream C.moeshmem_stream, dst unsafe.Pointer, src *C.const_void, each C.int64_t, kind C.moeshmem_type) C.moeshmem_status {
	return onCommunicator(handle, func(c *communicator) error {
		to, from := c.elements(dst, c.Size(), each, kind), c.elements(unsafe.Pointer(src), 1, each, kind)
		return c.AllGather(shmem.Stream(stream), to, from, collective.Type(kind))
	})
}

//export moeshmem_all_to_all
func moeshmem_all_to_all(handle C.moeshmem_communicator, stream C.moeshmem_stream, dst unsafe.Pointer, src *C.const_void, each C.int64_t, kind C.moeshmem_type) C.moeshmem_status {
	return onCommunicator(handle, func(c *communicator) error {
		to, from := c.elements(dst, c.Size(), each, kind), c.elements(unsafe.Pointer(src), c.Size(), each, kind)
		return c.AllToAll(shmem.Stream(stream), to, from, collective.Type(kind))
	})
}

// counts returns the caller's count for each member, and their sum.
func (c *communicator) counts(p *C.int64_t) (each []int64, total C.int64_t) {
	if p != nil {
		each = unsafe.Slice((*int64)(p), c.Size())
	}
	for _, count := range each {
		total += C.int64_t(count)
	}
	return each, total
}

//export moeshmem_all_to_all_v
func moeshmem_all_to_all_v(handle C.moeshmem_communicator, stream C.moeshmem_stream, dst unsafe.Pointer, src *C.const_void,
	receives, sends *C.const_int64, kind C.moeshmem_type,
) C.moeshmem_status {
	return onCommunicator(handle, func(c *communicator) error {
		in, received := c.counts(receives)
		out, sent := c.counts(sends)
		to, from := c.elements(dst, 1, received, kind), c.elements(unsafe.Pointer(src), 1, sent, kind)
		return c.AllToAllV(shmem.Stream(stream), to, from, collective.Type(kind), in, out)
	})
}

//export moeshmem_broadcast
func moeshmem_broadcast(handle C.moeshmem_communicator, stream C.moeshmem_stream, buffer unsafe.Pointer, count C.int64_t, kind C.moeshmem_type, root C.int64_t) C.moeshmem_status {
	return onCommunicator(handle, func(c *communicator) error {
		return c.Broadcast(shmem.Stream(stream), c.elements(buffer, 1, count, kind), collective.Type(kind), int(root))
	})
}

//export moeshmem_communicator_barrier
func moeshmem_communicator_barrier(handle C.moeshmem_communicator, stream C.moeshmem_stream) C.moeshmem_status {
	return onCommunicator(handle, func(c *communicator) error { return c.Barrier(shmem.Stream(stream)) })
}

//export moeshmem_communicator_refuse
func moeshmem_communicator_refuse(handle C.moeshmem_communicator, stream C.moeshmem_stream) C.moeshmem_status {
	return onCommunicator(handle, func(c *communicator) error { return c.Refuse(shmem.Stream(stream)) })
}

//export moeshmem_communicator_set_tag
func moeshmem_communicator_set_tag(handle C.moeshmem_communicator, tag C.uint32_t) C.moeshmem_status {
	return onCommunicator(handle, func(c *communicator) error {
		c.SetTag(uint32(tag))
		return nil
	})
}

//export moeshmem_communicator_check
func moeshmem_communicator_check(handle C.moeshmem_communicator) C.moeshmem_status {
	return onCommunicator(handle, func(c *communicator) error { return c.Err() })
}

//export moeshmem_communicator_wait
func moeshmem_communicator_wait(handle C.moeshmem_communicator, stream C.moeshmem_stream) C.moeshmem_status {
	return onCommunicator(handle, func(c *communicator) error { return c.Wait(shmem.Stream(stream)) })
}
