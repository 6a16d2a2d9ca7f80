package rocm

import (
	"errors"
	"os"
	"runtime"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// The driver is reached through libc, as ROCm reaches it, and not by Go's own system calls. A library that intercepts
// ROCm's calls, such as an emulator, then sees these too.

//go:uintptrescapes
func libc(name string, args ...uintptr) (int, error) {
	entry, err := purego.Dlsym(purego.RTLD_DEFAULT, name)
	if err != nil {
		return 0, err
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	errno := errnoOfThread()()
	for {
		if result, _, _ := purego.SyscallN(entry, args...); int32(result) >= 0 {
			return int(int32(result)), nil
		}
		if err := unix.Errno(*errno); !errors.Is(err, unix.EINTR) {
			return 0, err
		}
	}
}

var errnoOfThread = sync.OnceValue(func() (location func() *int32) {
	purego.RegisterLibFunc(&location, purego.RTLD_DEFAULT, "__errno_location")
	return location
})

func open(path string, flags int) (int, error) {
	text, err := unix.BytePtrFromString(path)
	if err != nil {
		return 0, err
	}
	fd, err := libc("open", uintptr(unsafe.Pointer(text)), uintptr(flags|unix.O_CLOEXEC), 0)
	if err != nil {
		return 0, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return fd, nil
}

// readFile reads a file of sysfs, which holds at most a page.
func readFile(path string) (string, error) {
	fd, err := open(path, unix.O_RDONLY)
	if err != nil {
		return "", err
	}
	defer func() { _, _ = libc("close", uintptr(fd)) }()
	text := make([]byte, os.Getpagesize())
	n, err := libc("read", uintptr(fd), uintptr(unsafe.Pointer(&text[0])), uintptr(len(text)))
	return string(text[:n]), err
}
