package main

// #include "bridge.h"
import "C"

import (
	"cmp"
	"fmt"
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
	return onHandle("communicator", handle.id, func(c *communicator) error {
		return c.use("communicator", func() error { return call(c) })
	})
}

func communicatorConfig(from *C.moeshmem_communicator_config) (collective.Config, error) {
	var c C.moeshmem_communicator_config
	err := read("config", from, &c)
	return collective.Config{
		Team:      shmem.Team{Start: int(c.team_start), Stride: int(c.team_stride), Size: int(c.team_size)},
		FlatBytes: int64(c.flat_bytes), ScratchBytes: int64(c.scratch_bytes), Workgroups: int(c.workgroups),
		AllGatherSDMABytes: int64(c.all_gather_sdma_bytes), AllToAllSDMABytes: int64(c.all_to_all_sdma_bytes),
		LowPrecision: c.low_precision != 0, LowPrecisionBytes: int64(c.low_precision_bytes), Elastic: c.elastic != 0,
	}, err
}

//export moeshmem_communicator_open
func moeshmem_communicator_open(of C.moeshmem_pe, from *C.const_communicator_config, handle *C.moeshmem_communicator) C.moeshmem_status {
	return collectively(of, func(pe *openPE) error {
		if handle == nil {
			return missing("communicator")
		}
		handle.id = 0
		config, err := communicatorConfig(from)
		if err != nil {
			return err
		}
		opened, err := collective.New(pe.PE, config)
		if err == nil {
			handle.id = C.uint64_t(pe.adopt(&communicator{Communicator: opened}, func() error { return pe.inTurn(opened.Close) }))
		}
		return err
	})
}

//export moeshmem_communicator_close
func moeshmem_communicator_close(handle C.moeshmem_communicator) C.moeshmem_status {
	return closeChild[*communicator](uint64(handle.id))
}

// operand is one of a call's buffers: chunks of count elements.
type operand struct {
	name   string
	start  unsafe.Pointer
	chunks int
	count  C.int64_t
}

func (c *communicator) wrap(o operand, kind C.moeshmem_type) (shmem.Buffer, error) {
	const maxElements = 1 << 46
	if o.count < 0 || o.count > maxElements {
		return shmem.Buffer{}, fmt.Errorf("moeshmem: the count of %s is %d: give 0 to %d", o.name, o.count, maxElements)
	}
	bytes := C.int64_t(1)
	switch kind {
	case C.MOESHMEM_TYPE_FLOAT32:
		bytes = 4
	case C.MOESHMEM_TYPE_BFLOAT16, C.MOESHMEM_TYPE_FLOAT16:
		bytes = 2
	}
	return c.pe.need(o.name, o.start, C.int64_t(o.chunks)*o.count*bytes)
}

// run makes a call on two buffers. If it refuses one it takes the call's turn, so that no member waits for it.
func (c *communicator) run(stream C.moeshmem_stream, kind C.moeshmem_type, dst, src operand, call func(to, from shmem.Buffer) error) error {
	to, badDst := c.wrap(dst, kind)
	from, badSrc := c.wrap(src, kind)
	if refusal := cmp.Or(badDst, badSrc); refusal != nil {
		_ = c.Refuse(shmem.Stream(stream)) // if it breaks the communicator, the next call says so
		return refusal
	}
	return call(to, from)
}

//export moeshmem_all_reduce
func moeshmem_all_reduce(handle C.moeshmem_communicator, stream C.moeshmem_stream, dst unsafe.Pointer, src *C.const_void,
	count C.int64_t, kind C.moeshmem_type, op C.moeshmem_reduction,
) C.moeshmem_status {
	return onCommunicator(handle, func(c *communicator) error {
		return c.run(stream, kind, operand{"dst", dst, 1, count}, operand{"src", unsafe.Pointer(src), 1, count}, func(to, from shmem.Buffer) error {
			return c.AllReduce(shmem.Stream(stream), to, from, collective.Type(kind), collective.Op(op))
		})
	})
}

//export moeshmem_reduce_scatter
func moeshmem_reduce_scatter(handle C.moeshmem_communicator, stream C.moeshmem_stream, dst unsafe.Pointer, src *C.const_void,
	each C.int64_t, kind C.moeshmem_type, op C.moeshmem_reduction,
) C.moeshmem_status {
	return onCommunicator(handle, func(c *communicator) error {
		return c.run(stream, kind, operand{"dst", dst, 1, each}, operand{"src", unsafe.Pointer(src), c.Size(), each}, func(to, from shmem.Buffer) error {
			return c.ReduceScatter(shmem.Stream(stream), to, from, collective.Type(kind), collective.Op(op))
		})
	})
}

//export moeshmem_all_gather
func moeshmem_all_gather(handle C.moeshmem_communicator, stream C.moeshmem_stream, dst unsafe.Pointer, src *C.const_void, each C.int64_t, kind C.moeshmem_type) C.moeshmem_status {
	return onCommunicator(handle, func(c *communicator) error {
		return c.run(stream, kind, operand{"dst", dst, c.Size(), each}, operand{"src", unsafe.Pointer(src), 1, each}, func(to, from shmem.Buffer) error {
			return c.AllGather(shmem.Stream(stream), to, from, collective.Type(kind))
		})
	})
}

//export moeshmem_all_to_all
func moeshmem_all_to_all(handle C.moeshmem_communicator, stream C.moeshmem_stream, dst unsafe.Pointer, src *C.const_void, each C.int64_t, kind C.moeshmem_type) C.moeshmem_status {
	return onCommunicator(handle, func(c *communicator) error {
		return c.run(stream, kind, operand{"dst", dst, c.Size(), each}, operand{"src", unsafe.Pointer(src), c.Size(), each}, func(to, from shmem.Buffer) error {
			return c.AllToAll(shmem.Stream(stream), to, from, collective.Type(kind))
		})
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
		return c.run(stream, kind, operand{"dst", dst, 1, received}, operand{"src", unsafe.Pointer(src), 1, sent}, func(to, from shmem.Buffer) error {
			return c.AllToAllV(shmem.Stream(stream), to, from, collective.Type(kind), in, out)
		})
	})
}

//export moeshmem_broadcast
func moeshmem_broadcast(handle C.moeshmem_communicator, stream C.moeshmem_stream, buffer unsafe.Pointer, count C.int64_t, kind C.moeshmem_type, root C.int64_t) C.moeshmem_status {
	return onCommunicator(handle, func(c *communicator) error {
		both := operand{"buffer", buffer, 1, count}
		return c.run(stream, kind, both, both, func(to, _ shmem.Buffer) error {
			return c.Broadcast(shmem.Stream(stream), to, collective.Type(kind), int(root))
		})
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

//export moeshmem_communicator_absent
func moeshmem_communicator_absent(handle C.moeshmem_communicator, absent *C.uint8_t, count C.int64_t) C.moeshmem_status {
	return onCommunicator(handle, func(c *communicator) error {
		if absent == nil || int(count) != c.Size() {
			return fmt.Errorf("moeshmem: count is %d: give a byte in absent for each of the %d members", count, c.Size())
		}
		ranks, err := c.Absent()
		flags := unsafe.Slice(absent, count)
		clear(flags)
		for _, rank := range ranks {
			flags[rank] = 1
		}
		return err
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
