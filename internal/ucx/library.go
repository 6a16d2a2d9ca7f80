// Package ucx binds the part of UCX that package netproxy needs, and loads it at run time without cgo. A Worker, and
// all that it makes, serves one goroutine at a time. UCX uses the memory of a request until the request is done.
package ucx

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/internal/dl"
)

var (
	// ErrMissing marks the error of a machine with no usable UCX.
	ErrMissing = errors.New("a job of several machines needs UCX 1.13 or later")
	// ErrNotInstalled is the ErrMissing of a machine with no such library, as opposed to an old or broken one.
	ErrNotInstalled = fmt.Errorf("%w", ErrMissing)
)

const (
	libraryVariable = "MOESHMEM_UCX_LIBRARY"
	advice          = "install conda-forge's ucx, or for CPUs Debian's libucx0, or set " + libraryVariable + " to the path of libucp.so.0"

	apiMajor, apiMinor = 1, 13
)

// call names an entry point. It is an index in symbols.
type call int

var symbols []string

func declare(symbol string) call {
	symbols = append(symbols, symbol)
	return call(len(symbols) - 1)
}

var (
	callVersion          = declare("ucp_get_version")
	callStatusString     = declare("ucs_status_string")
	callConfigRead       = declare("ucp_config_read")
	callConfigModify     = declare("ucp_config_modify")
	callConfigRelease    = declare("ucp_config_release")
	callInit             = declare("ucp_init_version")
	callQuery            = declare("ucp_context_query")
	callCleanup          = declare("ucp_cleanup")
	callNewWorker        = declare("ucp_worker_create")
	callDestroyWorker    = declare("ucp_worker_destroy")
	callAddress          = declare("ucp_worker_get_address")
	callReleaseAddress   = declare("ucp_worker_release_address")
	callSetHandler       = declare("ucp_worker_set_am_recv_handler")
	callProgress         = declare("ucp_worker_progress")
	callEventFile        = declare("ucp_worker_get_efd")
	callArm              = declare("ucp_worker_arm")
	callMap              = declare("ucp_mem_map")
	callUnmap            = declare("ucp_mem_unmap")
	callPackKey          = declare("ucp_rkey_pack")
	callReleaseKeyBuffer = declare("ucp_rkey_buffer_release")
	callUnpackKey        = declare("ucp_ep_rkey_unpack")
	callDestroyKey       = declare("ucp_rkey_destroy")
	callNewEndpoint      = declare("ucp_ep_create")
	callQueryEndpoint    = declare("ucp_ep_query")
	callPrintEndpoint    = declare("ucp_ep_print_info")
	callCloseEndpoint    = declare("ucp_ep_close_nbx")
	callPut              = declare("ucp_put_nbx")
	callGet              = declare("ucp_get_nbx")
	callSend             = declare("ucp_am_send_nbx")
	callFlush            = declare("ucp_ep_flush_nbx")
	callRequestStatus    = declare("ucp_request_check_status")
	callFreeRequest      = declare("ucp_request_free")

	// These are libc's, and come last. The process may have replaced them, as a preloaded allocator does free.
	callOpenText  = declare("open_memstream")
	callCloseText = declare("fclose")
	callFreeText  = declare("free")
)

type library struct {
	entries      []uintptr // by call
	version      string
	offloadsGets bool
}

// UCX reads loadSettings once, as it loads. Without them it would take over signals that Go's runtime needs, and would
// patch mmap to keep caches, which go stale because Go does not call libc's mmap.
var loadSettings = map[string]string{
	"UCX_ERROR_SIGNALS": "",
	"UCX_HANDLE_ERRORS": "none",
	"UCX_DEBUG_SIGNO":   "0",
	"UCX_MEM_EVENTS":    "n",
	"UCX_MEMTYPE_CACHE": "n",
	"UCX_LOG_FILE":      "stderr",
}

// The library is loaded once and stays loaded.
var loaded = sync.OnceValues(func() (*library, error) {
	return load(cmp.Or(os.Getenv(libraryVariable), "libucp.so.0"))
})

// Version returns the version of the UCX that a job would use.
func Version() (string, error) {
	l, err := loaded()
	if err != nil {
		return "", err
	}
	return l.version, nil
}

func load(name string) (*library, error) {
	for variable, value := range loadSettings {
		if _, set := os.LookupEnv(variable); !set && os.Setenv(variable, value) == nil {
			defer func() { _ = os.Unsetenv(variable) }() // children may use UCX in their own way
		}
	}
	handle, err := dl.Open(name)
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%w (%w): %s", ErrNotInstalled, err, advice)
	} else if err != nil {
		return nil, fmt.Errorf("%w (%w): %s", ErrMissing, err, advice)
	}
	l := &library{entries: make([]uintptr, len(symbols))}
	for c, symbol := range symbols {
		if call(c) >= callOpenText {
			handle = purego.RTLD_DEFAULT
		}
		if l.entries[c], err = purego.Dlsym(handle, symbol); err != nil {
			return nil, fmt.Errorf("%w, and %s lacks %s: %s", ErrMissing, name, symbol, advice)
		}
	}
	var major, minor, release uint32
	_, _, _ = purego.SyscallN(l.entries[callVersion], uintptr(unsafe.Pointer(&major)), uintptr(unsafe.Pointer(&minor)), uintptr(unsafe.Pointer(&release)))
	if l.version = fmt.Sprintf("%d.%d.%d", major, minor, release); major == apiMajor && minor < apiMinor {
		return nil, fmt.Errorf("%w, and %s is %s: %s", ErrMissing, name, l.version, advice)
	}
	l.offloadsGets = major > apiMajor || minor >= 19
	return l, nil
}

// status is a ucs_status_t.
type status int8

const (
	statusOK         status = 0
	statusInProgress status = 1
	statusNoResource status = -2
	statusLast       status = -100
)

func (l *library) failure(what string, s status) error {
	if s == statusOK {
		return nil
	}
	text, _, _ := purego.SyscallN(l.entries[callStatusString], uintptr(s))
	return fmt.Errorf("%s: %s", what, unix.BytePtrToString(foreign(text)))
}

// foreign returns a pointer to memory that UCX owns.
func foreign(address uintptr) *byte { return *(**byte)(unsafe.Pointer(&address)) }
