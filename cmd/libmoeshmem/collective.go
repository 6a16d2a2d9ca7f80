package main

// #include "bridge.h"
import "C"

import (
	"cmp"
	"fmt"
	"math"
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

// onRoot returns how many chunks a buffer has that only the root needs.
func (c *communicator) onRoot(chunks int, root C.int64_t) int {
	if c.Rank() != int(root) {
		return 0
	}
	return chunks
}

//export moeshmem_reduce
func moeshmem_reduce(handle C.moeshmem_communicator, stream C.moeshmem_stream, dst unsafe.Pointer, src *C.const_void,
	count C.int64_t, kind C.moeshmem_type, op C.moeshmem_reduction, root C.int64_t,
) C.moeshmem_status {
	return onCommunicator(handle, func(c *communicator) error {
		return c.run(stream, kind, operand{"dst", dst, c.onRoot(1, root), count}, operand{"src", unsafe.Pointer(src), 1, count}, func(to, from shmem.Buffer) error {
			return c.Reduce(shmem.Stream(stream), to, from, collective.Type(kind), collective.Op(op), int(root))
		})
	})
}

//export moeshmem_gather
func moeshmem_gather(handle C.moeshmem_communicator, stream C.moeshmem_stream, dst unsafe.Pointer, src *C.const_void,
	each C.int64_t, kind C.moeshmem_type, root C.int64_t,
) C.moeshmem_status {
	return onCommunicator(handle, func(c *communicator) error {
		return c.run(stream, kind, operand{"dst", dst, c.onRoot(c.Size(), root), each}, operand{"src", unsafe.Pointer(src), 1, each}, func(to, from shmem.Buffer) error {
			return c.Gather(shmem.Stream(stream), to, from, collective.Type(kind), int(root))
		})
	})
}

//export moeshmem_scatter
func moeshmem_scatter(handle C.moeshmem_communicator, stream C.moeshmem_stream, dst unsafe.Pointer, src *C.const_void,
	each C.int64_t, kind C.moeshmem_type, root C.int64_t,
) C.moeshmem_status {
	return onCommunicator(handle, func(c *communicator) error {
		return c.run(stream, kind, operand{"dst", dst, 1, each}, operand{"src", unsafe.Pointer(src), c.onRoot(c.Size(), root), each}, func(to, from shmem.Buffer) error {
			return c.Scatter(shmem.Stream(stream), to, from, collective.Type(kind), int(root))
		})
	})
}

// group makes transfers. One that it refuses gets a buffer that Group refuses too, so that it takes its turn.
func (c *communicator) group(stream C.moeshmem_stream, name string, given ...C.moeshmem_transfer) (refusal error) {
	transfers := make([]collective.Transfer, len(given))
	for i, t := range given {
		buffer, err := c.wrap(operand{name, t.buffer, 1, t.count}, C.moeshmem_type(t._type))
		if uint64(t.tag|t._type) > math.MaxUint32 {
			err = fmt.Errorf("moeshmem: a transfer has the type %d and the tag %d: give a moeshmem_type, and a tag of 32 bits", t._type, t.tag)
		}
		if err != nil {
			buffer, refusal = buffer.Slice(-1, 0), cmp.Or(refusal, err)
		}
		transfers[i] = collective.Transfer{Receive: t.receive != 0, Peer: int(t.peer), Buffer: buffer, Type: collective.Type(t._type), Tag: uint32(t.tag)}
	}
	return cmp.Or(refusal, c.Group(shmem.Stream(stream), transfers...))
}

//export moeshmem_send
func moeshmem_send(handle C.moeshmem_communicator, stream C.moeshmem_stream, src *C.const_void, count C.int64_t, kind C.moeshmem_type, to C.int64_t) C.moeshmem_status {
	return onCommunicator(handle, func(c *communicator) error {
		return c.group(stream, "src", C.moeshmem_transfer{buffer: unsafe.Pointer(src), count: count, _type: C.int64_t(kind), peer: to})
	})
}

//export moeshmem_recv
func moeshmem_recv(handle C.moeshmem_communicator, stream C.moeshmem_stream, dst unsafe.Pointer, count C.int64_t, kind C.moeshmem_type, from C.int64_t) C.moeshmem_status {
	return onCommunicator(handle, func(c *communicator) error {
		return c.group(stream, "dst", C.moeshmem_transfer{buffer: dst, count: count, _type: C.int64_t(kind), peer: from, receive: 1})
	})
}

//export moeshmem_group
func moeshmem_group(handle C.moeshmem_communicator, stream C.moeshmem_stream, transfers *C.const_transfer, count C.int64_t) C.moeshmem_status {
	return onCommunicator(handle, func(c *communicator) error {
		const most = 1 << 20
		if count < 0 || count > most {
			return fmt.Errorf("moeshmem: count is %d: give 0 to %d transfers", count, most)
		}
		if transfers == nil && count > 0 {
			return missing("transfers")
		}
		return c.group(stream, "a transfer's buffer", unsafe.Slice(transfers, count)...)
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
