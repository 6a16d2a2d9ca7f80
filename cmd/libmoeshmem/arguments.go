//go:build cgo

package main

import (
	"fmt"
	"slices"
	"unsafe"
)

// A structure starts with its size in the caller's version of the header. Later versions only append fields.
const sizeField, largestStructure = 8, 4096

// bytesOf returns the memory of a caller's structure, by the size that it states.
func bytesOf[T any](name string, p *T) ([]byte, error) {
	if p == nil {
		return nil, missing(name)
	}
	size := *(*uint64)(unsafe.Pointer(p))
	if size <= sizeField || size > largestStructure || size%8 != 0 {
		return nil, fmt.Errorf("moeshmem: %s->size is %d: set it to sizeof(*%s)", name, size, name)
	}
	return unsafe.Slice((*byte)(unsafe.Pointer(p)), size), nil
}

// read copies a structure in. Fields that the caller does not know are zero, and those that the
// library does not know must be.
func read[T any](name string, from, to *T) error {
	theirs, err := bytesOf(name, from)
	if err != nil {
		return err
	}
	known := copy(unsafe.Slice((*byte)(unsafe.Pointer(to)), unsafe.Sizeof(*to)), theirs)
	if at := slices.IndexFunc(theirs[known:], func(b byte) bool { return b != 0 }); at >= 0 {
		return fmt.Errorf("moeshmem: %s sets a field at offset %d, which this library does not know: install a newer one", name, known+at)
	}
	return nil
}

// write copies out the fields that the caller knows, and zeroes those that the library does not.
func write[T any](theirs []byte, from *T) {
	clear(theirs[sizeField:])
	copy(theirs[sizeField:], unsafe.Slice((*byte)(unsafe.Pointer(from)), unsafe.Sizeof(*from))[sizeField:])
}

func missing(name string) error { return fmt.Errorf("moeshmem: %s is NULL: pass an address", name) }

// choose returns the value that a C enumerator stands for. One out of range becomes a value that
// the Go package refuses, so that a collective call fails on every PE together.
func choose[T ~string, N ~int64](enumerator N, values ...T) T {
	if enumerator < 0 || int64(enumerator) >= int64(len(values)) {
		return T(fmt.Sprint(enumerator))
	}
	return values[enumerator]
}
