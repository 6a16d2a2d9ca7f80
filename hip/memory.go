package hip

import (
	"errors"
	"unsafe"
)

// Malloc allocates device memory.
func (d *Device) Malloc(bytes int64) (p Ptr, err error) {
	err = d.call(callMalloc, uintptr(unsafe.Pointer(&p)), uintptr(bytes))
	return p, err
}

// MallocCoherent allocates device memory in which a running kernel sees what other GPUs and copy engines write. On AMD
// other GPUs do not cache it. On NVIDIA all device memory is coherent.
func (d *Device) MallocCoherent(bytes int64) (p Ptr, err error) {
	const uncached = 3
	if d.Vendor != AMD {
		return d.Malloc(bytes)
	}
	err = d.call(callMallocWithFlags, uintptr(unsafe.Pointer(&p)), uintptr(bytes), uncached)
	return p, err
}

// Free frees what Malloc returned. It waits for every kernel of this process on d.
func (d *Device) Free(p Ptr) error { return d.invoke(callFree, uintptr(p)) }

// FreeBytes returns how much of the GPU's memory no process has allocated.
func (d *Device) FreeBytes() (free int64, err error) {
	if d.driver.entries[callMemoryInfo] == 0 {
		return 0, errors.ErrUnsupported
	}
	var total int64
	err = d.call(callMemoryInfo, uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total)))
	return free, err
}

// Fill queues setting bytes at p to value.
func (d *Device) Fill(s Stream, p Ptr, value byte, bytes int64) error {
	return d.invoke(callFill, uintptr(p), uintptr(value), uintptr(bytes), uintptr(s))
}

// Copy queues a copy between device memory or registered host memory.
func (d *Device) Copy(s Stream, dst, src Ptr, bytes int64) error {
	if d.Vendor == AMD {
		const inferDirection = 4
		return d.invoke(callCopy, uintptr(dst), uintptr(src), uintptr(bytes), inferDirection, uintptr(s))
	}
	return d.invoke(callCopy, uintptr(dst), uintptr(src), uintptr(bytes), uintptr(s))
}

// CopyRows is Copy for rows that lie pitch bytes apart in src, and end to end in dst. Only NVIDIA has it.
func (d *Device) CopyRows(s Stream, dst, src Ptr, pitch, rowBytes, rows int64) error {
	if d.Vendor != NVIDIA {
		return errors.New("hip: CopyRows needs an NVIDIA GPU: use a Copy for each row")
	}
	const unified = 4
	// This is a CUDA_MEMCPY2D.
	copy2D := [16]uint64{
		2: unified, 4: uint64(src), 6: uint64(pitch),
		9: unified, 11: uint64(dst), 13: uint64(rowBytes),
		14: uint64(rowBytes), 15: uint64(rows),
	}
	return d.call(callCopyRows, uintptr(unsafe.Pointer(&copy2D)), uintptr(s))
}

// Upload copies src to the device after the work on s, and waits for it.
func (d *Device) Upload(s Stream, dst Ptr, src []byte) error {
	return d.copyAndWait(s, uintptr(dst), uintptr(unsafe.Pointer(unsafe.SliceData(src))), len(src))
}

// Download fills dst from the device after the work on s, and waits for it.
func (d *Device) Download(s Stream, dst []byte, src Ptr) error {
	return d.copyAndWait(s, uintptr(unsafe.Pointer(unsafe.SliceData(dst))), uintptr(src), len(dst))
}

//go:uintptrescapes
func (d *Device) copyAndWait(s Stream, dst, src uintptr, bytes int) error {
	if bytes == 0 {
		return d.Sync(s)
	}
	return d.WhenIdle(s, func() error { return d.Copy(s, Ptr(dst), Ptr(src), int64(bytes)) })
}

// Register pins host memory, which Go's collector must not own, and maps it on every GPU.
func (d *Device) Register(host []byte) (p Ptr, err error) {
	const portable, mapped = 1, 2
	at := uintptr(unsafe.Pointer(unsafe.SliceData(host)))
	if err := d.invoke(callRegister, at, uintptr(len(host)), portable|mapped); err != nil {
		return 0, err
	}
	err = d.call(callMappedPointer, uintptr(unsafe.Pointer(&p)), at, 0)
	return p, err
}

// Unregister undoes Register.
func (d *Device) Unregister(host []byte) error {
	return d.invoke(callUnregister, uintptr(unsafe.Pointer(unsafe.SliceData(host))))
}

// LeastEngineCopyBytes is the shortest Copy to an NVIDIA GPU that uses a copy engine. A shorter one waits for this
// process's time slice on the GPU, which takes 2 ms while another's kernel runs. CopyRows of two rows avoids that.
const LeastEngineCopyBytes = 32 << 10
