package main

// #cgo LDFLAGS: -Wl,--wrap=crosscall2 -Wl,--wrap=_cgo_wait_runtime_init_done
// #include "bridge.h"
import "C"

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/shmem"
)

// This file fits the library into a process that Go did not start. fork.c explains the linker flags above.

func init() {
	control.Interrupts = func() uint64 { return uint64(C.bridge_interrupts()) }
}

// initUnlessInterrupted lets Ctrl-C end the waits of start-up. Once a PE has started, it watches for that itself.
func initUnlessInterrupted(config shmem.Config) (*shmem.PE, error) {
	const period = 100 * time.Millisecond
	// The context covers the PE's whole life, so only an interrupt cancels it.
	ctx, interrupt := context.WithCancelCause(context.Background())
	started, before := make(chan struct{}), control.Interrupts()
	defer close(started)
	go func() {
		for control.Interrupts() == before {
			select {
			case <-started:
				return
			case <-time.After(period):
			}
		}
		interrupt(errors.New("it was interrupted (SIGINT)"))
	}()
	return shmem.Init(ctx, config)
}

// adoptEnvironment brings Go's copy of the environment, made when the library was loaded, up to
// date. Settings are read from it, and a proxy process inherits CUDA_VISIBLE_DEVICES through it.
func adoptEnvironment() error {
	current := map[string]string{}
	for entry := C.bridge_environment(); entry != nil && *entry != nil; {
		if name, value, found := strings.Cut(C.GoString(*entry), "="); found && name != "" {
			current[name] = value
		}
		entry = (**C.char)(unsafe.Add(unsafe.Pointer(entry), unsafe.Sizeof(*entry)))
	}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if _, kept := current[name]; !kept {
			if err := os.Unsetenv(name); err != nil {
				return err
			}
		}
	}
	for name, value := range current {
		if old, set := os.LookupEnv(name); !set || old != value {
			if err := os.Setenv(name, value); err != nil {
				return err
			}
		}
	}
	return nil
}
