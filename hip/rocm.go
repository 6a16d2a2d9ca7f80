package hip

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/internal/rocm"
)

var amd = &vendor{
	name:           AMD,
	load:           rocm.OpenHIP,
	oldest:         "ROCm 6 or later",
	queuesVariable: "GPU_MAX_HW_QUEUES",
	defaultQueues:  4,
	mostQueues:     16,
	whyNoGPU:       rocm.WhyNoGPU,

	unitsAttribute:       63,
	peerAccessAttribute:  1,
	peerAtomicsAttribute: 2,
	virtualMemory:        virtualMemoryOfAMD,
	identify:             identifyAMD,
}

// properties is hipDeviceProp_tR0600.
type properties struct {
	_    [1160]byte
	arch [256]byte // with its features, as in gfx942:sramecc+:xnack-
	_    [56]byte
}

// release is a version of HIP.
type release struct{ major, minor int }

func (r release) since(major, minor int) bool {
	return r.major > major || r.major == major && r.minor >= minor
}

var bootID = "/proc/sys/kernel/random/boot_id" // tests replace it

func identifyAMD(d *Device) error {
	var p properties
	var version int32
	var address [32]byte
	if err := cmp.Or(
		d.driver.call(callDeviceProperties, uintptr(unsafe.Pointer(&p)), uintptr(d.Ordinal)),
		d.driver.call(callVersion, uintptr(unsafe.Pointer(&version))),
		d.driver.call(callDevicePCIAddress, uintptr(unsafe.Pointer(&address)), uintptr(len(address)), uintptr(d.Ordinal)),
	); err != nil {
		return err
	}
	d.Arch, _, _ = strings.Cut(unix.ByteSliceToString(p.arch[:]), ":")
	d.release = release{int(version / 10_000_000), int(version / 100_000 % 100)}
	d.Driver = fmt.Sprintf("HIP %d.%d", d.release.major, d.release.minor)
	// A GPU's partitions may differ only in their PCI function. Virtual GPUs may have no serial number, and then differ
	// from those of another host in nothing.
	boot, _ := os.ReadFile(bootID)
	host, _, _ := strings.Cut(string(boot), "-")
	d.UUID += "@" + host + "/" + unix.ByteSliceToString(address[:])
	// HIP names a device by its ordinal where CUDA takes a context.
	d.context = func() (uintptr, error) { return uintptr(d.Ordinal), nil }
	return nil
}

func virtualMemoryOfAMD(d *Device) (virtualTraits, error) {
	return virtualTraitsOfHIP(d.release.major, d.release.minor), nil
}

// virtualTraitsOfHIP goes by the release, since no call tells these things. Releases up to 7.2 that accept the uncached
// kind still allocate cached memory, and 7.14 is the first that is known not to.
func virtualTraitsOfHIP(major, minor int) virtualTraits {
	since := release{major, minor}.since
	traits := virtualTraits{supported: true, kind: kindPinned, coherent: since(7, 14), fileByAddress: !since(7, 1)}
	if since(7, 2) {
		traits.kind = kindUncached
	}
	return traits
}

// invokeSelected is Device.invoke for HIP, whose contexts do not restore the thread's device.
func (d *Device) invokeSelected(c call, args ...uintptr) error {
	if d.driver.entries[c] == 0 {
		return nil
	}
	if err := d.hung.Load(); err != nil && c != callImport {
		return *err
	}
	before := int32s.Get().(*int32)
	defer int32s.Put(before)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := d.driver.invoke(callGetDevice, uintptr(unsafe.Pointer(before)))
	if err == nil && int(*before) != d.Ordinal {
		err = d.driver.invoke(callSetDevice, uintptr(d.Ordinal))
		defer func() { _ = d.driver.invoke(callSetDevice, uintptr(*before)) }()
	}
	if err == nil {
		err = d.driver.invoke(c, args...)
	}
	if err != nil {
		// HIP keeps a thread's last error, and PyTorch would take it for its own.
		_ = d.driver.invoke(callClearError)
	}
	return err
}
