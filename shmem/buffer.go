package shmem

import (
	"unsafe"

	"golang.org/x/exp/constraints"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// Buffer is a range of memory, on the host or on a GPU, that it does not own.
// The zero Buffer is empty.
type Buffer struct{ span endpoint.Span }

// Number is an element that buffers can hold. BF16 values are uint16, and FP8 values bytes.
type Number interface {
	constraints.Integer | constraints.Float
}

// HostBuffer wraps Go memory. The CPU back end takes it in any call, and the GPU back end only in Copy.
func HostBuffer[T Number](values []T) Buffer {
	memory := shm.Bytes(values)
	return Buffer{endpoint.Span{Host: memory, Len: int64(len(memory))}}
}

// DeviceBuffer wraps the caller's GPU memory. Nothing checks that it exists.
func DeviceBuffer(at hip.Ptr, bytes int64) Buffer {
	if at == 0 || bytes < 0 {
		return Buffer{}
	}
	return Buffer{endpoint.Span{Device: uint64(at), Len: bytes}}
}

// View returns the buffer as a slice, or nil if it is in a GPU's memory.
func View[T Number](b Buffer) []T { return shm.View[T](b.span.Host) }

// Len returns the buffer's length in bytes.
func (b Buffer) Len() int64 { return b.span.Len }

// DevicePtr returns where kernels find the buffer, or 0 if they cannot.
func (b Buffer) DevicePtr() hip.Ptr { return hip.Ptr(b.span.Device) }

// Address returns DevicePtr if kernels can reach the buffer, or else its address on the host.
func (b Buffer) Address() uint64 { return b.span.Address() }

// Overlaps says whether two buffers share a byte.
func (b Buffer) Overlaps(other Buffer) bool {
	distance := int64(b.Address() - other.Address())
	return min(b.Len(), other.Len()) > 0 && -b.Len() < distance && distance < other.Len()
}

// Slice returns bytes of the buffer from offset on. A range that lies outside
// it gives a buffer of length -1, which every call refuses.
func (b Buffer) Slice(offset, bytes int64) Buffer {
	if offset < 0 || bytes < 0 || bytes > b.Len()-offset {
		return Buffer{endpoint.Span{Len: invalidLen}}
	}
	return Buffer{b.span.Slice(offset, bytes)}
}

// Elements returns count elements of type T, from element first on. It is Slice for typed puts and gets.
func Elements[T Number](b Buffer, first, count int64) Buffer {
	each := int64(unsafe.Sizeof(T(0)))
	if first < 0 || count < 0 || max(first, count) > b.Len()/each {
		return b.Slice(-1, 0)
	}
	return b.Slice(first*each, count*each)
}

const invalidLen = -1
