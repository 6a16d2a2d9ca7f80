package main

// #cgo CFLAGS: -Wall -Werror
// #include "bridge.h"
import "C"

import (
	"errors"
	"fmt"
	"runtime/debug"
	"unsafe"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/dispatch/balance"
	"github.com/moeshmem/moeshmem/heap"
	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/shmem"
	"github.com/moeshmem/moeshmem/shmem/collective"
)

var (
	errClosed   = errors.New("is closed, or was never opened")
	errStart    = errors.New("moeshmem: the PE did not start")
	errInternal = errors.New("moeshmem: the call crashed, so check its pointers and close the PE")
)

// guard runs the body of an exported function, and turns its error or panic into a status and the thread's last error.
func guard(call func() error) (status C.moeshmem_status) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			status = fail(fmt.Errorf("%w: %v", errInternal, cause))
		}
	}()
	if err := call(); err != nil {
		return fail(err)
	}
	return C.MOESHMEM_OK
}

//export moeshmem_set_language
func moeshmem_set_language(chosen C.int64_t) C.moeshmem_status {
	return guard(func() error {
		if chosen < C.MOESHMEM_LANGUAGE_C || chosen > C.MOESHMEM_LANGUAGE_DEEP_EP {
			return fmt.Errorf("moeshmem: language is %d: use a MOESHMEM_LANGUAGE_ enumerator", chosen)
		}
		language.Store(int64(chosen))
		return nil
	})
}

func fail(err error) C.moeshmem_status {
	text := translate(err.Error(), language.Load())
	C.bridge_set_error((*C.char)(unsafe.Pointer(unsafe.StringData(text))), C.size_t(len(text)), C.int64_t(failedRank(err)))
	return statusOf(err)
}

func failedRank(err error) (pe int) {
	if lost, found := errors.AsType[*dispatch.LostError](err); found {
		return lost.PE
	}
	if absent, found := errors.AsType[*collective.AbsentError](err); found {
		return absent.PE
	}
	if late, found := errors.AsType[*shmem.TimeoutError](err); found {
		return late.Peer
	}
	return -1
}

func is[T error](err error) bool {
	_, found := errors.AsType[T](err)
	return found
}

// statusOf gives the gravest status that fits, since errors wrap each other.
func statusOf(err error) C.moeshmem_status {
	switch {
	case errors.Is(err, errInternal):
		return C.MOESHMEM_INTERNAL
	case errors.Is(err, errClosed), errors.Is(err, shmem.ErrClosed), errors.Is(err, dispatch.ErrClosed), errors.Is(err, collective.ErrClosed):
		return C.MOESHMEM_CLOSED
	case errors.Is(err, shmem.ErrMasked):
		return C.MOESHMEM_MASKED
	case errors.Is(err, shmem.ErrAborted):
		return C.MOESHMEM_ABORTED
	case errors.Is(err, dispatch.ErrBroken), errors.Is(err, collective.ErrBroken), errors.Is(err, balance.ErrInterrupted):
		return C.MOESHMEM_BROKEN
	case is[*shmem.TimeoutError](err):
		return C.MOESHMEM_TIMEOUT
	case is[*dispatch.LostError](err):
		return C.MOESHMEM_BROKEN
	case errors.Is(err, hip.ErrNoGPU), is[*hip.Error](err):
		return C.MOESHMEM_DEVICE
	case is[*shmem.MismatchError](err):
		return C.MOESHMEM_MISMATCH
	case errors.Is(err, errStart):
		return C.MOESHMEM_START
	case is[*heap.FullError](err), is[*dispatch.ShapeError](err):
		return C.MOESHMEM_HEAP_FULL
	case errors.Is(err, dispatch.ErrOutOfOrder):
		return C.MOESHMEM_OUT_OF_ORDER
	case is[*dispatch.IDError](err):
		return C.MOESHMEM_BAD_ID
	case is[*dispatch.TokenCountError](err):
		return C.MOESHMEM_TOKEN_COUNT
	case is[*dispatch.CapacityError](err):
		return C.MOESHMEM_CAPACITY
	case is[*dispatch.PeerError](err), errors.Is(err, dispatch.ErrBatchFailed), is[*collective.AbsentError](err):
		return C.MOESHMEM_BATCH_FAILED
	}
	return C.MOESHMEM_INVALID
}
