package hip

import (
	"encoding/hex"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// FP8Format is a variant of E4M3. The same bits mean twice as large a value in OCP as in FNUZ.
type FP8Format string

// The formats, named as PyTorch's float8 types are.
const (
	OCP  FP8Format = "e4m3fn"   // up to 448: NVIDIA, gfx950 and the CPU back end
	FNUZ FP8Format = "e4m3fnuz" // up to 240: gfx942
)

// Device is one GPU.
type Device struct {
	Ordinal int
	Vendor  Vendor
	Driver  string // such as HIP 6.3 or CUDA 12.8
	Name    string
	UUID    string // the same in every process, unlike the ordinal
	Arch    string // such as sm_90 or gfx942
	Units   int    // multiprocessors or compute units
	// SharedBytes is the most shared memory that a workgroup can have. It is 0 on AMD.
	SharedBytes int
	// Exclusive says that the GPU is known to admit no second process.
	Exclusive bool

	driver  *driver
	selects bool // the driver has a current device, not a stack of contexts
	// context is made on first use, as it takes memory on the GPU.
	context   func() (uintptr, error)
	trapCause atomic.Pointer[error]
	release   release // of HIP
	// hung is set while an import that has timed out is still in the driver, where it may hold up any other call.
	hung     atomic.Pointer[error]
	launches sync.Map // from a Stream to its *sync.Mutex
}

func (dr *driver) describe(ordinal int) (*Device, error) {
	d := &Device{Ordinal: ordinal, Vendor: dr.name, driver: dr, selects: dr.entries[callSetDevice] != 0}
	var name [256]byte
	var uuid [16]byte
	err := dr.call(callDeviceName, uintptr(unsafe.Pointer(&name)), uintptr(len(name)), uintptr(ordinal))
	if err != nil {
		return nil, err
	}
	if err := dr.call(callDeviceUUID, uintptr(unsafe.Pointer(&uuid)), uintptr(ordinal)); err != nil {
		return nil, err
	}
	d.Name, d.UUID = unix.ByteSliceToString(name[:]), hex.EncodeToString(uuid[:])
	if d.Units, err = d.attribute(dr.unitsAttribute); err != nil {
		return nil, err
	}
	return d, dr.identify(d)
}

// Queues returns how many of this process's streams can run on d at once, and the variable that sets it.
func (d *Device) Queues() (count int, variable string) {
	return max(min(d.driver.queues, d.driver.mostQueues), 1), d.driver.queuesVariable
}

// FP8 returns the format that the GPU converts to and from. A nil Device is the CPU.
func (d *Device) FP8() FP8Format {
	if d != nil && d.Arch == "gfx942" {
		return FNUZ
	}
	return OCP
}

// Bind locks the goroutine to its thread for good, and makes d current there. Libraries that call the driver themselves
// need that, and d's own calls on that thread become cheaper.
func (d *Device) Bind() error {
	runtime.LockOSThread()
	if d.selects {
		return d.driver.invoke(callSetDevice, uintptr(d.Ordinal))
	}
	context, err := d.context()
	if err != nil || d.driver.isCurrent(context) {
		return err
	}
	return d.driver.invoke(callPushContext, context)
}

func (d *Device) attribute(which uintptr) (int, error) {
	var value int32
	err := d.driver.call(callDeviceAttribute, uintptr(unsafe.Pointer(&value)), which, uintptr(d.Ordinal))
	return int(value), err
}

// Reaches says whether kernels on d can use peer's memory, and whether their
// atomics on it are atomic with peer's own.
func (d *Device) Reaches(peer *Device) (access, atomics bool, err error) {
	if peer == d {
		return true, true, nil
	}
	has := func(which uintptr) (bool, error) {
		var value int32
		err := d.driver.call(callPeerAttribute, uintptr(unsafe.Pointer(&value)), which,
			uintptr(d.Ordinal), uintptr(peer.Ordinal))
		return value != 0, err
	}
	if access, err = has(d.driver.peerAccessAttribute); err != nil || !access {
		return false, false, err
	}
	atomics, err = has(d.driver.peerAtomicsAttribute)
	return true, atomics, err
}

// EnablePeer lets kernels on d use the memory that this process allocates on peer.
func (d *Device) EnablePeer(peer *Device) error {
	if peer == d {
		return nil
	}
	context, err := peer.context()
	if err != nil {
		return err
	}
	if err := d.invoke(callEnablePeer, context, 0); !hasCode(err, codePeerAlreadyEnabled) {
		return err
	}
	return nil
}
