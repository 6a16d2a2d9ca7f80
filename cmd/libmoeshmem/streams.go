package main

// #include "bridge.h"
import "C"

import (
	"cmp"
	"fmt"
	"unsafe"

	"github.com/moeshmem/moeshmem/shmem"
)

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

//export moeshmem_put_on_stream
func moeshmem_put_on_stream(handle C.moeshmem_pe, stream C.moeshmem_stream, dst unsafe.Pointer, src *C.const_void, bytes, peer C.int64_t) C.moeshmem_status {
	return move{dst, src, bytes, peer}.with(C.moeshmem_context(handle), func(pe *openPE, _ issuer, dst, src shmem.Buffer, peer int) error {
		return pe.PutOnStream(shmem.Stream(stream), dst, src, peer)
	})
}

//export moeshmem_get_on_stream
func moeshmem_get_on_stream(handle C.moeshmem_pe, stream C.moeshmem_stream, dst unsafe.Pointer, src *C.const_void, bytes, peer C.int64_t) C.moeshmem_status {
	return move{dst, src, bytes, peer}.with(C.moeshmem_context(handle), func(pe *openPE, _ issuer, dst, src shmem.Buffer, peer int) error {
		return pe.GetOnStream(shmem.Stream(stream), dst, src, peer)
	})
}

//export moeshmem_put_signal_on_stream
func moeshmem_put_signal_on_stream(handle C.moeshmem_pe, stream C.moeshmem_stream, dst unsafe.Pointer, src *C.const_void, bytes C.int64_t,
	word *C.uint64_t, value C.uint64_t, op C.moeshmem_signal_op, peer C.int64_t,
) C.moeshmem_status {
	return move{dst, src, bytes, peer}.with(C.moeshmem_context(handle), func(pe *openPE, _ issuer, dst, src shmem.Buffer, peer int) error {
		return pe.PutSignalOnStream(shmem.Stream(stream), dst, src, pe.signal(word, value, op), peer)
	})
}

//export moeshmem_wait_until_on_stream
func moeshmem_wait_until_on_stream(handle C.moeshmem_pe, stream C.moeshmem_stream, word *C.const_uint64, comparison C.moeshmem_comparison, value C.uint64_t) C.moeshmem_status {
	return onPE(handle, func(pe *openPE) error {
		return pe.WaitUntilOnStream(shmem.Stream(stream), pe.wrap(unsafe.Pointer(word), 8), shmem.Comparison(comparison), uint64(value))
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
