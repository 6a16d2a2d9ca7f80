package main

// #include "bridge.h"
import "C"

import (
	"fmt"
	"unsafe"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/shmem"
)

// unusable is a buffer that every call refuses.
var unusable = shmem.Buffer{}.Slice(0, 1)

// wrap trusts the caller that so many bytes lie at p, in the memory of the PE's back end. NULL gives
// the empty buffer, which a call refuses by name if it needs more.
func (pe *openPE) wrap(p unsafe.Pointer, bytes int64) shmem.Buffer {
	const addressSpace = 1 << 47
	switch {
	case p == nil || bytes == 0:
		return shmem.Buffer{}
	case bytes < 0 || bytes > addressSpace:
		return unusable
	case pe.Device() != nil:
		return shmem.DeviceBuffer(hip.Ptr(uintptr(p)), bytes)
	}
	return shmem.HostBuffer(unsafe.Slice((*byte)(p), bytes))
}

// need is wrap for calls that would treat the empty buffer as nothing to do. It refuses NULL itself.
func (pe *openPE) need(name string, p unsafe.Pointer, bytes C.int64_t) (shmem.Buffer, error) {
	if bytes < 0 {
		return shmem.Buffer{}, fmt.Errorf("moeshmem: %s has %d bytes: give 0 or more", name, bytes)
	}
	if p == nil && bytes > 0 {
		return shmem.Buffer{}, missing(name)
	}
	return pe.wrap(p, int64(bytes)), nil
}

// pointer returns where the PE's back end finds b. The library maps all such memory itself, so
// none of it is Go's.
func pointer(b shmem.Buffer) unsafe.Pointer {
	if b.Len() == 0 {
		return nil
	}
	if at := b.DevicePtr(); at != 0 {
		return unsafe.Add(nil, at)
	}
	return unsafe.Pointer(unsafe.SliceData(shmem.View[byte](b)))
}

// setPointer stores an integer, so that the collector never looks at what the caller's variable held.
func setPointer(to *unsafe.Pointer, b shmem.Buffer) {
	*(*uintptr)(unsafe.Pointer(to)) = uintptr(pointer(b))
}

//export moeshmem_alloc
func moeshmem_alloc(handle C.moeshmem_pe, bytes C.int64_t, memory *unsafe.Pointer) C.moeshmem_status {
	return onPE(handle, func(pe *openPE) error {
		if memory == nil {
			return missing("memory")
		}
		b, err := pe.Alloc(int64(bytes))
		setPointer(memory, b)
		return err
	})
}

//export moeshmem_release
func moeshmem_release(handle C.moeshmem_pe, memory unsafe.Pointer, bytes C.int64_t) C.moeshmem_status {
	return onPE(handle, func(pe *openPE) error { return pe.Release(pe.wrap(memory, int64(bytes))) })
}

//export moeshmem_copy
func moeshmem_copy(handle C.moeshmem_pe, dst unsafe.Pointer, src *C.const_void, bytes C.int64_t) C.moeshmem_status {
	return onPE(handle, func(pe *openPE) error {
		// A GPU's driver tells host addresses from its own.
		to, from, err := pe.pair(dst, src, bytes)
		if err != nil {
			return err
		}
		return pe.Copy(to, from)
	})
}

func (pe *openPE) pair(dst unsafe.Pointer, src *C.const_void, bytes C.int64_t) (to, from shmem.Buffer, err error) {
	if to, err = pe.need("dst", dst, bytes); err == nil {
		from, err = pe.need("src", unsafe.Pointer(src), bytes)
	}
	return to, from, err
}

//export moeshmem_peek
func moeshmem_peek(handle C.moeshmem_pe, words *C.uint32_t, from *C.const_void, count C.int64_t) C.moeshmem_status {
	return onPE(handle, func(pe *openPE) error {
		const most = 1 << 28
		if count < 0 || count > most {
			return fmt.Errorf("moeshmem: count is %d: give 0 to %d words", count, most)
		}
		if words == nil && count > 0 {
			return missing("words")
		}
		source, err := pe.need("from", unsafe.Pointer(from), 4*count)
		if err != nil {
			return err
		}
		return pe.Peek(unsafe.Slice((*uint32)(words), count), source)
	})
}

// allocate runs a collective call that gives a block of the symmetric heap.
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
