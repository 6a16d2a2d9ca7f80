package main

// #include "bridge.h"
import "C"

import (
	"fmt"
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/shmem"
)

func allocate(handle C.moeshmem_pe, memory *unsafe.Pointer, call func(pe *openPE) (shmem.Buffer, error)) C.moeshmem_status {
	return collectively(handle, func(pe *openPE) error {
		if memory == nil {
			return missing("memory")
		}
		b, err := call(pe)
		if err == nil {
			setPointer(memory, b)
		}
		return err
	})
}

//export moeshmem_malloc
func moeshmem_malloc(handle C.moeshmem_pe, bytes C.int64_t, memory *unsafe.Pointer) C.moeshmem_status {
	return allocate(handle, memory, func(pe *openPE) (shmem.Buffer, error) { return pe.Malloc(int64(bytes)) })
}

//export moeshmem_calloc
func moeshmem_calloc(handle C.moeshmem_pe, bytes C.int64_t, memory *unsafe.Pointer) C.moeshmem_status {
	return allocate(handle, memory, func(pe *openPE) (shmem.Buffer, error) { return pe.Calloc(int64(bytes)) })
}

//export moeshmem_align
func moeshmem_align(handle C.moeshmem_pe, alignment, bytes C.int64_t, memory *unsafe.Pointer) C.moeshmem_status {
	return allocate(handle, memory, func(pe *openPE) (shmem.Buffer, error) { return pe.Align(int64(alignment), int64(bytes)) })
}

// The next two pass only a block's first byte, since the heap knows its size.

//export moeshmem_realloc
func moeshmem_realloc(handle C.moeshmem_pe, bytes C.int64_t, memory *unsafe.Pointer) C.moeshmem_status {
	return allocate(handle, memory, func(pe *openPE) (shmem.Buffer, error) { return pe.Realloc(pe.wrap(*memory, 1), int64(bytes)) })
}

//export moeshmem_free
func moeshmem_free(handle C.moeshmem_pe, memory unsafe.Pointer) C.moeshmem_status {
	return collectively(handle, func(pe *openPE) error { return pe.Free(pe.wrap(memory, 1)) })
}

//export moeshmem_disown
func moeshmem_disown(handle C.moeshmem_pe, memory unsafe.Pointer) C.moeshmem_status {
	return collectively(handle, func(pe *openPE) error {
		info := endpoint.Of(pe.PE).Info()
		offset := info.HeapOffset(uint64(uintptr(memory))) - abi.HeapReserve
		if _, held := info.Blocks.Held(offset); !held {
			return fmt.Errorf("moeshmem: no block starts at %#x: pass one from moeshmem_malloc, and only once", uintptr(memory))
		}
		info.Blocks.Release(offset)
		return nil
	})
}

//export moeshmem_ptr
func moeshmem_ptr(handle C.moeshmem_pe, memory *C.const_void, peer C.int64_t, theirs *unsafe.Pointer) C.moeshmem_status {
	return onPE(handle, func(pe *openPE) error {
		if theirs == nil {
			return missing("theirs")
		}
		b, err := pe.Ptr(pe.wrap(unsafe.Pointer(memory), 1), int(peer))
		setPointer(theirs, b)
		return err
	})
}
