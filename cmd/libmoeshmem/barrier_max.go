package main

// #include "bridge.h"
import "C"

import (
	"slices"

	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
)

//export moeshmem_barrier_max
func moeshmem_barrier_max(handle C.moeshmem_pe, value *C.uint32_t) C.moeshmem_status {
	return collectively(handle, func(pe *member) error {
		if value == nil {
			_ = pe.Refuse() // if it loses a peer, the next call says so
			return missing("value")
		}
		if err := pe.Quiet(); err != nil {
			return err
		}
		all, err := control.GatherValues(&endpoint.Of(pe.PE).Info().PE, int64(*value))
		if err == nil {
			*value = C.uint32_t(slices.Max(all))
		}
		return err
	})
}
