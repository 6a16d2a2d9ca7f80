package main

// #cgo LDFLAGS: -Wl,--wrap=crosscall2 -Wl,--wrap=_cgo_wait_runtime_init_done
// #include "bridge.h"
import "C"

import (
	"context"
	"errors"
	"time"

	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/shmem"
)

// The flags above are for fork.c, and the rest for interrupt.c.

func init() {
	control.Interrupts = func() uint64 { return uint64(C.bridge_interrupts()) }
}

// initUnlessInterrupted has Ctrl-C end the waits of start-up. Once a PE has started, it watches for that itself.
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
