// Package hip is the GPU runtime, loaded at run time without cgo. Like HIP
// itself it is one interface over the vendors' libraries: they differ in their
// symbols and attribute numbers, and the rest is common.
//
// A Device works in the driver's primary context, as CUDA's runtime and PyTorch
// do, so their streams and pointers are valid here. Every method may be called
// from any goroutine, and leaves the thread's current context or device as it was.
package hip

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

var (
	// ErrNoGPU marks the error of a machine with no usable GPU.
	ErrNoGPU = errors.New("hip: no usable GPU")
	// ErrNoDriver marks it too if no vendor's driver is installed, as opposed to one that does not work.
	ErrNoDriver = errors.New("no driver is installed")
)

// Ptr is an address as a GPU sees it.
type Ptr uint64

// Stream is a CUstream or a hipStream_t.
type Stream uintptr

// Error is a failed driver call.
type Error struct {
	Call string
	Code int
	Text string
	// Cause is what was given to [Device.SetTrapCause], or nil.
	Cause error
}

func (e *Error) Error() string {
	text := fmt.Sprintf("hip: %s: %s (code %d)", e.Call, e.Text, e.Code)
	if e.Cause != nil {
		text += ": " + e.Cause.Error()
	}
	return text
}

func (e *Error) Unwrap() error { return e.Cause }

// Status codes on which the vendors agree.
const (
	codeUnavailable        = 46 // NVIDIA's alone
	codeNoDevice           = 100
	codeInvalidDevice      = 101
	codeNotReady           = 600
	codePeerAlreadyEnabled = 704
	codeNotSupported       = 801
)

type driver struct {
	*vendor
	entries []uintptr // by call; 0 where the driver lacks it
	queues  int
}

// Devices returns the GPUs that this process can see, by ordinal. They are all one
// vendor's: that of MOESHMEM_VENDOR, or else the first of NVIDIA and AMD that has
// any. The driver is loaded once and stays loaded.
func Devices() ([]*Device, error) { return devices() }

var devices = sync.OnceValues(func() ([]*Device, error) {
	return findDevices(Vendor(strings.ToLower(os.Getenv("MOESHMEM_VENDOR"))), cuda, amd)
})

func findDevices(only Vendor, vendors ...*vendor) ([]*Device, error) {
	if only != "" && only != AMD && only != NVIDIA {
		return nil, fmt.Errorf("%w: MOESHMEM_VENDOR is %q: use %s or %s", ErrNoGPU, only, AMD, NVIDIA)
	}
	var reasons []string
	for _, v := range vendors {
		if only != "" && only != v.name {
			continue
		}
		found, err := v.open()
		if err == nil {
			return found, nil
		}
		if !errors.Is(err, os.ErrNotExist) {
			reasons = append(reasons, err.Error())
		}
	}
	if reasons == nil {
		return nil, fmt.Errorf("%w: %w: NVIDIA needs libcuda.so.1, and AMD ROCm's libamdhip64.so", ErrNoGPU, ErrNoDriver)
	}
	return nil, fmt.Errorf("%w: %s", ErrNoGPU, strings.Join(reasons, "; "))
}

func (v *vendor) resolve() (*driver, error) {
	library, name, err := v.load()
	if err != nil {
		return nil, err
	}
	d := &driver{vendor: v, entries: make([]uintptr, len(symbols))}
	for c, names := range symbols {
		symbol := names[v.name]
		if symbol == "" {
			continue
		}
		if needs, optional := v.optional[call(c)]; optional {
			if _, err := purego.Dlsym(library, needs); err != nil {
				continue
			}
		}
		if d.entries[c], err = purego.Dlsym(library, symbol); err != nil && !slices.Contains(virtualCalls, call(c)) {
			return nil, fmt.Errorf("%s lacks %s: install %s", name, symbol, v.oldest)
		}
	}
	return d, nil
}

var keepsDefaultQueues atomic.Bool

// KeepDefaultQueues says, before the first call of Devices, whether to leave the number of hardware queues as the
// environment has it. Otherwise Devices asks for the most, which PEs that share a process need. A process that is
// one PE, or a proxy, needs few, and many such processes would exhaust the GPU's.
func KeepDefaultQueues(keep bool) { keepsDefaultQueues.Store(keep) }

func (v *vendor) open() ([]*Device, error) {
	d, err := v.resolve()
	if err != nil {
		return nil, err
	}
	if _, set := os.LookupEnv(v.queuesVariable); !set && !keepsDefaultQueues.Load() {
		if err := os.Setenv(v.queuesVariable, strconv.Itoa(v.mostQueues)); err != nil {
			return nil, err
		}
	}
	if d.queues, err = strconv.Atoi(os.Getenv(v.queuesVariable)); err != nil {
		d.queues = v.defaultQueues
	}
	var count int32
	if err = d.call(callInit, 0); err == nil {
		err = d.call(callDeviceCount, uintptr(unsafe.Pointer(&count)))
	}
	if hasCode(err, codeNoDevice) || hasCode(err, codeInvalidDevice) || (err == nil && count == 0) {
		return nil, v.whyNoGPU()
	} else if err != nil {
		return nil, err
	}
	found := make([]*Device, count)
	for i := range found {
		if found[i], err = d.describe(i); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// These pools spare each call an allocation, since purego makes its arguments, and what they point at, escape.
var (
	argumentLists = sync.Pool{New: func() any { return new([15]uintptr) }}
	contexts      = sync.Pool{New: func() any { return new(uintptr) }}
	int32s        = sync.Pool{New: func() any { return new(int32) }}
)

//go:uintptrescapes
func (d *driver) call(c call, args ...uintptr) error { return d.invoke(c, args...) }

// invoke is call without the escape, for arguments that point at nothing on a Go stack.
func (d *driver) invoke(c call, args ...uintptr) error {
	list := argumentLists.Get().(*[15]uintptr)
	status, _, _ := purego.SyscallN(d.entries[c], list[:copy(list[:], args)]...)
	argumentLists.Put(list)
	if int32(status) == 0 {
		return nil
	}
	failure := &Error{Call: symbols[c][d.name], Code: int(int32(status)), Text: "unknown error"}
	var text *byte
	_, _, _ = purego.SyscallN(d.entries[callErrorString], status, uintptr(unsafe.Pointer(&text)))
	if text != nil {
		failure.Text = unix.BytePtrToString(text)
	}
	return failure
}

func hasCode(err error, code int) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.Code == code
}

//go:uintptrescapes
func (d *Device) call(c call, args ...uintptr) error { return d.invoke(c, args...) }

// SetTrapCause says why a kernel is about to trap. After a trap every call on the device fails, and the driver gives no
// reason, so their errors carry the first cause given here.
func (d *Device) SetTrapCause(cause error) { d.trapCause.CompareAndSwap(nil, &cause) }

func (d *Device) invoke(c call, args ...uintptr) error {
	err := d.invokeInContext(c, args...)
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*Error](err); ok && d.trapCause.Load() != nil {
		failure.Cause = *d.trapCause.Load()
	}
	return err
}

// invokeInContext makes a call with the device's context current.
func (d *Device) invokeInContext(c call, args ...uintptr) error {
	if d.selects {
		return d.invokeSelected(c, args...)
	}
	context, err := d.context()
	if err != nil {
		return err
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if d.driver.isCurrent(context) { // as on PyTorch's threads and the proxy's
		return d.driver.invoke(c, args...)
	}
	if err := d.driver.invoke(callPushContext, context); err != nil {
		return err
	}
	err = d.driver.invoke(c, args...)
	if popErr := d.driver.invoke(callPopContext, 0); err == nil {
		err = popErr
	}
	return err
}

func (d *driver) isCurrent(context uintptr) bool {
	current := contexts.Get().(*uintptr)
	defer contexts.Put(current)
	return d.invoke(callCurrentContext, uintptr(unsafe.Pointer(current))) == nil && *current == context
}
