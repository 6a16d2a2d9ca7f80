// Package shm maps memory that Go's collector does not own and that other processes can share, and has atomics and
// waits on it. The memory has no name in any file system, so none of it outlives those processes.
package shm

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Create makes a file of zeros. Its pages take memory only once they are touched.
func Create(name string, bytes int64) (*os.File, error) {
	fd, err := unix.MemfdCreate("moeshmem-"+name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("creating shared memory: %w", err)
	}
	file := os.NewFile(uintptr(fd), name)
	if err := file.Truncate(bytes); err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("sizing shared memory to %d bytes: %w", bytes, err)
	}
	return file, nil
}

// Map maps the whole of a file from Create. The mapping outlives the file.
func Map(file *os.File) ([]byte, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return mapping(int(file.Fd()), info.Size(), unix.MAP_SHARED)
}

// Private maps zeros for this process alone.
func Private(bytes int64) ([]byte, error) {
	return mapping(-1, bytes, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
}

func mapping(fd int, bytes int64, flags int) ([]byte, error) {
	memory, err := unix.Mmap(fd, 0, int(bytes), unix.PROT_READ|unix.PROT_WRITE, flags)
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes: %w", bytes, err)
	}
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // this is only a hint, which SetSparse can reverse
	return memory, nil
}

// Unmap undoes Map or Private.
func Unmap(memory []byte) error { return unix.Munmap(memory) }

// Address returns where memory starts.
func Address(memory []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(memory)))) }

// At returns the T at the start of memory, which must be long enough and aligned.
func At[T any](memory []byte) *T {
	var zero T
	return (*T)(unsafe.Pointer(unsafe.SliceData(memory[:unsafe.Sizeof(zero)])))
}

// View returns memory as the Ts that fit in it.
func View[T any](memory []byte) []T {
	var zero T
	count := len(memory) / int(unsafe.Sizeof(zero))
	if count == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), count)
}

// Bytes returns the memory of values, which must hold no pointers.
func Bytes[T any](values []T) []byte {
	var zero T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(zero)))
}

// BytesOf returns the memory of one value, which must hold no pointers.
func BytesOf[T any](value *T) []byte { return Bytes(unsafe.Slice(value, 1)) }
