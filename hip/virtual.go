package hip

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Range is a range of addresses whose memory can be replaced, so that pointers into it, and graphs that hold them, stay
// valid. Its memory lives until no process maps it or holds its file, even if the process that created it has died.
//
// No kernel or copy may use a Range while its memory changes, or while it has none. Its methods must not be called
// concurrently.
type Range struct {
	At    Ptr
	Bytes int64 // a multiple of the granularity

	device *Device
	traits virtualTraits
	access []accessDescription
	memory uintptr // the driver's handle of what is mapped, or 0
}

// virtualTraits is what differs between drivers.
type virtualTraits struct {
	supported     bool
	kind          uint32
	coherent      bool
	direct        bool // network cards can use the memory, if asked at its creation
	fileByAddress bool // an import takes the address of a descriptor, and not its value
}

// These constants are the same for both vendors, though only AMD has kindUncached.
const (
	kindPinned, kindUncached = 1, 0x40000000
	handleIsFile             = 1
	locationIsDevice         = 1
	readAndWrite             = 3
	recommendedGranularity   = 1
)

// location is a CUmemLocation or a hipMemLocation.
type location struct{ kind, ordinal int32 }

// memoryProperties is a CUmemAllocationProp or a hipMemAllocationProp.
type memoryProperties struct {
	kind, handle uint32
	location     location
	_            uintptr
	_, direct    uint8
	_            [6]byte
}

// accessDescription is a CUmemAccessDesc or a hipMemAccessDesc.
type accessDescription struct {
	location location
	flags    uint32
}

func (d *Device) location() location { return location{locationIsDevice, int32(d.Ordinal)} }

func (t virtualTraits) properties(d *Device) *memoryProperties {
	p := &memoryProperties{kind: t.kind, handle: handleIsFile, location: d.location()}
	if t.direct {
		p.direct = 1
	}
	return p
}

func (d *Device) virtualTraits() (virtualTraits, error) {
	for _, c := range virtualCalls {
		if d.driver.entries[c] == 0 {
			return virtualTraits{}, fmt.Errorf("hip: %w: %s lacks %s: install a later driver",
				errors.ErrUnsupported, d.Driver, symbols[c][d.Vendor])
		}
	}
	traits, err := d.driver.virtualMemory(d)
	if err == nil && !traits.supported {
		err = fmt.Errorf("hip: %w: %s cannot share virtual memory as files", errors.ErrUnsupported, d.Name)
	}
	return traits, err
}

// Granularity returns the unit of a Range's size. Its error is errors.ErrUnsupported if d can have no Range.
func (d *Device) Granularity() (bytes int64, err error) {
	traits, err := d.virtualTraits()
	if err != nil {
		return 0, err
	}
	err = d.call(callGranularity, uintptr(unsafe.Pointer(&bytes)), uintptr(unsafe.Pointer(traits.properties(d))),
		recommendedGranularity)
	return bytes, err
}

// Reserve returns a Range of at least the given size, with no memory. Whatever is mapped there can be used by d, and by
// the peers: other GPUs of this process, which EnablePeer does not let into a Range.
func (d *Device) Reserve(bytes int64, peers ...*Device) (*Range, error) {
	unit, err := d.Granularity()
	if err != nil {
		return nil, err
	}
	if bytes <= 0 || bytes > math.MaxInt64-unit {
		return nil, fmt.Errorf("hip: cannot reserve %d bytes: ask for a positive size that the GPU can address", bytes)
	}
	r := &Range{Bytes: (bytes + unit - 1) / unit * unit, device: d}
	if r.traits, err = d.virtualTraits(); err != nil {
		return nil, err
	}
	seen := map[*Device]bool{}
	for _, user := range append([]*Device{d}, peers...) {
		if !seen[user] {
			seen[user], r.access = true, append(r.access, accessDescription{user.location(), readAndWrite})
		}
	}
	if err := d.call(callReserveRange, uintptr(unsafe.Pointer(&r.At)), uintptr(r.Bytes), 0, 0, 0); err != nil {
		return nil, err
	}
	return r, nil
}

// Coherent says whether the memory of Create is as coherent as that of MallocCoherent. On AMD that takes ROCm 7.14.
func (r *Range) Coherent() bool { return r.traits.coherent }

// Create maps new memory of r's device in place of what r had. Its contents are undefined. If it fails, r is unchanged.
func (r *Range) Create() error {
	var memory uintptr
	err := r.device.call(callCreateMemory, uintptr(unsafe.Pointer(&memory)), uintptr(r.Bytes),
		uintptr(unsafe.Pointer(r.traits.properties(r.device))), 0)
	if err != nil {
		return err
	}
	return r.replace(memory)
}

// Export returns a file by which any process can Import the memory that Create made. The caller closes it.
func (r *Range) Export() (*os.File, error) {
	if r.memory == 0 {
		return nil, errors.New("hip: the range has no memory to export: call Create first")
	}
	var descriptor int32
	if err := r.device.call(callExportFile, uintptr(unsafe.Pointer(&descriptor)), r.memory, handleIsFile, 0); err != nil {
		return nil, err
	}
	unix.CloseOnExec(int(descriptor))
	return os.NewFile(uintptr(descriptor), "GPU memory"), nil
}

// Import maps the memory of a Range of the same size in place of what r had. The caller still closes the file. If it
// fails, r is unchanged.
func (r *Range) Import(file *os.File) error {
	// Some releases of ROCm use the descriptor only when they give access.
	defer runtime.KeepAlive(file)
	var memory uintptr
	var err error
	if descriptor := int32(file.Fd()); r.traits.fileByAddress {
		err = r.device.call(callImportFile, uintptr(unsafe.Pointer(&memory)), uintptr(unsafe.Pointer(&descriptor)), handleIsFile)
	} else {
		err = r.device.call(callImportFile, uintptr(unsafe.Pointer(&memory)), uintptr(descriptor), handleIsFile)
	}
	if err == nil {
		err = r.replace(memory)
	}
	if err != nil {
		return fmt.Errorf("importing a file as %d bytes of GPU memory: %w", r.Bytes, err)
	}
	return nil
}

// replace takes over the handle. The old memory is released last, so that it can be mapped again after a failure.
func (r *Range) replace(memory uintptr) error {
	old := r.memory
	if old != 0 {
		if err := r.unmap(); err != nil {
			return errors.Join(err, r.release(memory))
		}
	}
	err := r.mapWithAccess(memory)
	if err == nil {
		return r.release(old)
	}
	err = errors.Join(err, r.release(memory))
	if old != 0 {
		if again := r.mapWithAccess(old); again != nil {
			return errors.Join(err, again, r.release(old))
		}
	}
	return err
}

func (r *Range) mapWithAccess(memory uintptr) error {
	if err := r.device.invoke(callMap, uintptr(r.At), uintptr(r.Bytes), 0, memory, 0); err != nil {
		return err
	}
	err := r.device.call(callSetAccess, uintptr(r.At), uintptr(r.Bytes), uintptr(unsafe.Pointer(&r.access[0])), uintptr(len(r.access)))
	if err != nil {
		return errors.Join(err, r.unmap())
	}
	r.memory = memory
	return nil
}

func (r *Range) unmap() error {
	err := r.device.invoke(callUnmap, uintptr(r.At), uintptr(r.Bytes))
	if err == nil {
		r.memory = 0
	}
	return err
}

func (r *Range) release(memory uintptr) error {
	if memory == 0 {
		return nil
	}
	return r.device.invoke(callReleaseMemory, memory)
}

// Unmap gives up r's memory, if it has any, and keeps its addresses.
func (r *Range) Unmap() error {
	memory := r.memory
	if memory == 0 {
		return nil
	}
	if err := r.unmap(); err != nil {
		return err
	}
	return r.release(memory)
}

// FreeWhenIdle is Free, once every kernel of this process on r's device has ended. Only NVIDIA has it.
func (r *Range) FreeWhenIdle() error { return errors.Join(r.device.invoke(callSyncDevice), r.Free()) }

// Free gives up r's memory and its addresses. Unlike Device.Free, it waits for no kernel. A second call does nothing.
func (r *Range) Free() error {
	if err := r.Unmap(); err != nil || r.At == 0 {
		return err
	}
	at := r.At
	r.At = 0
	return r.device.invoke(callFreeRange, uintptr(at), uintptr(r.Bytes))
}
