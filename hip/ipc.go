package hip

import (
	"fmt"
	"os"
	"runtime"
	"time"
	"unsafe"
)

// ipcModeVariable chooses how ROCm shares memory: 1 by ioctls that mainline kernels lack, and 0 by dma-bufs.
// ROCm 6 takes 1 by default, and since then the default has changed several times.
const ipcModeVariable = "HSA_ENABLE_IPC_MODE_LEGACY"

var importTimeout = time.Minute // tests shorten it

// Handle names an allocation to other processes.
type Handle [8]uint64

// Export returns the handle of what Malloc returned.
func (d *Device) Export(p Ptr) (h Handle, err error) {
	err = d.call(callExport, uintptr(unsafe.Pointer(&h)), uintptr(p))
	return h, d.withIPCAdvice(err)
}

// Import maps another process's allocation, enabling peer access if it is on another GPU.
func (d *Device) Import(h Handle) (p Ptr, err error) {
	if d.Vendor == AMD {
		p, err = d.importInTime(h)
		return p, d.withIPCAdvice(err)
	}
	return d.openHandle(h)
}

// importInTime leaves an import that hangs to a goroutine, which closes it if it ever ends.
func (d *Device) importInTime(h Handle) (Ptr, error) {
	var p Ptr
	imported := make(chan error, 1)
	go func() {
		var err error
		p, err = d.openHandle(h)
		imported <- err
	}()
	select {
	case err := <-imported:
		return p, err
	case <-time.After(importTimeout):
	}
	hung := fmt.Errorf("hip: %s has not returned in %v", symbols[callImport][d.Vendor], importTimeout)
	d.hung.Store(&hung)
	go func() {
		err := <-imported
		if d.hung.CompareAndSwap(&hung, nil); err == nil {
			_ = d.CloseImport(p) // nobody is left to tell
		}
	}()
	return 0, hung
}

func (d *Device) openHandle(h Handle) (p Ptr, err error) {
	const enablePeerAccess = 1
	if runtime.GOARCH != "amd64" {
		// Other calling conventions pass a large structure by its address.
		err = d.call(callImport, uintptr(unsafe.Pointer(&p)), uintptr(unsafe.Pointer(&h)), enablePeerAccess)
		return p, err
	}
	// The handle goes by value, on the stack, behind the six register arguments.
	err = d.call(callImport, uintptr(unsafe.Pointer(&p)), enablePeerAccess, 0, 0, 0, 0,
		uintptr(h[0]), uintptr(h[1]), uintptr(h[2]), uintptr(h[3]),
		uintptr(h[4]), uintptr(h[5]), uintptr(h[6]), uintptr(h[7]))
	return p, err
}

// CloseImport undoes Import.
func (d *Device) CloseImport(p Ptr) error { return d.invoke(callCloseImport, uintptr(p)) }

func (d *Device) withIPCAdvice(err error) error {
	if err == nil || d.Vendor != AMD {
		return err
	}
	return fmt.Errorf("%w; %s is %q: try 1 with AMD's own amdgpu driver, or 0 with the Linux kernel's, alike for every rank",
		err, ipcModeVariable, os.Getenv(ipcModeVariable))
}

// CheckExport names a known fault of the driver in sharing an allocation of this size. It is a warning if the fault
// depends on a default that cannot be read, and an error if it is certain.
func (d *Device) CheckExport(bytes int64) (warning string, err error) {
	mode := os.Getenv(ipcModeVariable)
	legacy := mode == "1" || mode == "" && !d.release.since(7, 0)
	if d.Vendor != AMD || d.release.since(7, 2) || bytes < 2<<30 || legacy {
		return "", nil
	}
	fault := fmt.Sprintf("in dma-buf mode, %s hangs a process that maps another's %d bytes: "+
		"set %s=1, use ROCm 7.2 or later, or keep the heap under 2 GiB", d.Driver, bytes, ipcModeVariable)
	if mode == "0" {
		return "", fmt.Errorf("hip: %s is 0, and %s", ipcModeVariable, fault)
	}
	return fault, nil
}

// IPCMode describes how processes share the GPU's memory, with this driver's known faults. It is empty on NVIDIA.
func (d *Device) IPCMode() string {
	if d.Vendor != AMD {
		return ""
	}
	mode := os.Getenv(ipcModeVariable)
	text := fmt.Sprintf("%s=%s", ipcModeVariable, mode)
	switch mode {
	case "1":
		return text + ", which needs AMD's own amdgpu driver"
	case "":
		text = ipcModeVariable + " is not set"
	}
	switch {
	case !d.release.since(7, 2):
		text += "; in dma-buf mode (0), a heap of 2 GiB or more hangs " + d.Driver
	case d.release == release{7, 2}:
		text += "; in dma-buf mode (0), ROCm 7.2.0 to 7.2.4 never free a closed job's heap"
	}
	return text
}
