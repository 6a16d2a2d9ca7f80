//go:build cgo

package main

// #include "bridge.h"
import "C"

import (
	"fmt"
	"unsafe"

	"github.com/moeshmem/moeshmem/shmem"
)

// withPEs runs a call on the PEs that the caller has named. A refusal takes no turn: the others wait while it is made again.
func withPEs(handle C.moeshmem_pe, pes *C.const_int64, count C.int64_t, call func(pe *openPE, named []int) error) C.moeshmem_status {
	return onPE(handle, func(pe *openPE) error {
		if count < 0 || (count > 0 && pes == nil) {
			return fmt.Errorf("moeshmem: count is %d: give that many PEs", count)
		}
		var named []int
		for _, rank := range unsafe.Slice(pes, count) {
			named = append(named, int(rank))
		}
		return call(pe, named)
	})
}

// givePEs sets a byte for each of the job's PEs.
func givePEs(handle C.moeshmem_pe, to *C.uint8_t, count C.int64_t, which func(*shmem.PE) []int) C.moeshmem_status {
	return onPE(handle, func(pe *openPE) error {
		if to == nil || int(count) != pe.Size() {
			return fmt.Errorf("moeshmem: count is %d: give a byte for each of the %d PEs", count, pe.Size())
		}
		setFlags(unsafe.Slice(to, count), which(pe.PE))
		return nil
	})
}

//export moeshmem_pe_mask
func moeshmem_pe_mask(handle C.moeshmem_pe, lost *C.const_int64, count C.int64_t) C.moeshmem_status {
	return withPEs(handle, lost, count, func(pe *openPE, named []int) error {
		return pe.inTurn(func() error { return pe.Mask(named...) })
	})
}

//export moeshmem_pe_exclude
func moeshmem_pe_exclude(handle C.moeshmem_pe, pes *C.const_int64, count C.int64_t) C.moeshmem_status {
	return withPEs(handle, pes, count, func(pe *openPE, named []int) error { return pe.Exclude(named...) })
}

//export moeshmem_pe_masked
func moeshmem_pe_masked(handle C.moeshmem_pe, masked *C.uint8_t, count C.int64_t) C.moeshmem_status {
	return givePEs(handle, masked, count, (*shmem.PE).Masked)
}

//export moeshmem_pe_joining
func moeshmem_pe_joining(handle C.moeshmem_pe, joining *C.uint8_t, count C.int64_t) C.moeshmem_status {
	return givePEs(handle, joining, count, (*shmem.PE).Joining)
}

//export moeshmem_pe_admit
func moeshmem_pe_admit(handle C.moeshmem_pe, pes *C.const_int64, count C.int64_t, to *C.uint8_t) C.moeshmem_status {
	return withPEs(handle, pes, count, func(pe *openPE, named []int) error {
		return pe.inTurn(func() error {
			admitted, err := pe.Admit(named...)
			if to != nil {
				setFlags(unsafe.Slice(to, pe.Size()), admitted)
			}
			return err
		})
	})
}

//export moeshmem_pe_rejoin
func moeshmem_pe_rejoin(handle C.moeshmem_pe) C.moeshmem_status {
	return onPE(handle, func(pe *openPE) error { return pe.inTurn(pe.Rejoin) })
}

//export moeshmem_pe_invitation
func moeshmem_pe_invitation(handle C.moeshmem_pe, text *C.char, bytes *C.int64_t) C.moeshmem_status {
	return onPE(handle, func(pe *openPE) error {
		if bytes == nil {
			return missing("bytes")
		}
		invitation, err := pe.Invitation()
		if err != nil {
			return err
		}
		room := *bytes
		if *bytes = C.int64_t(len(invitation) + 1); text != nil && room >= *bytes {
			copy(unsafe.Slice((*byte)(unsafe.Pointer(text)), *bytes), invitation+"\x00")
		}
		return nil
	})
}

func setFlags(flags []C.uint8_t, pes []int) {
	clear(flags)
	for _, rank := range pes {
		flags[rank] = 1
	}
}

//export moeshmem_exchange_copy_mask
func moeshmem_exchange_copy_mask(handle C.moeshmem_exchange, stream C.moeshmem_stream, masked *C.int32_t) C.moeshmem_status {
	return onExchange(handle, func(ex *exchange) error {
		return ex.CopyMask(shmem.Stream(stream), ex.pe.wrap(unsafe.Pointer(masked), 4*int64(ex.pe.Size())))
	})
}

//export moeshmem_exchange_losses
func moeshmem_exchange_losses(handle C.moeshmem_exchange, lane C.int64_t, tokens *C.int32_t, choices *C.uint32_t, count *C.int64_t) C.moeshmem_status {
	return onExchange(handle, func(ex *exchange) error {
		if tokens == nil || choices == nil || count == nil {
			return missing("tokens, choices or count")
		}
		losses, err := ex.Losses(int(lane))
		for i, loss := range losses {
			unsafe.Slice(tokens, len(losses))[i], unsafe.Slice(choices, len(losses))[i] = C.int32_t(loss.Token), C.uint32_t(loss.Choices)
		}
		*count = C.int64_t(len(losses))
		return err
	})
}
