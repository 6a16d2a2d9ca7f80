package main

// #include "bridge.h"
import "C"

import (
	"fmt"
	"unsafe"
)

//export moeshmem_pe_counters
func moeshmem_pe_counters(handle C.moeshmem_pe, to *C.moeshmem_counters, count C.int64_t) C.moeshmem_status {
	return onPE(handle, func(pe *openPE) error {
		if int(count) != pe.Size() {
			return fmt.Errorf("moeshmem: count is %d: give links for all %d PEs", count, pe.Size())
		}
		first, err := bytesOf("links", to)
		if err != nil {
			return err
		}
		links, err := pe.Counters()
		for peer, link := range links {
			theirs := unsafe.Slice((*byte)(unsafe.Add(unsafe.Pointer(to), peer*len(first))), len(first))
			copy(theirs, first[:sizeField])
			write(theirs, &C.moeshmem_counters{
				store_puts: C.uint64_t(link.StorePuts), store_bytes: C.uint64_t(link.StoreBytes),
				packets: C.uint64_t(link.Packets), packet_bytes: C.uint64_t(link.PacketBytes), ring_full: C.uint64_t(link.RingFull),
				peer_wait_ns: C.uint64_t(link.PeerWait), queue_wait_ns: C.uint64_t(link.QueueWait),
			})
		}
		return err
	})
}

//export moeshmem_peek
func moeshmem_peek(handle C.moeshmem_pe, words *C.uint32_t, from *C.const_void, count C.int64_t) C.moeshmem_status {
	return onPE(handle, func(pe *openPE) error {
		const most = 1 << 28
		if count < 0 || count > most {
			return fmt.Errorf("moeshmem: count is %d: give 0 to %d words", count, most)
		}
		if words == nil && count > 0 {
			return missing("words")
		}
		source, err := pe.need("from", unsafe.Pointer(from), 4*count)
		if err != nil {
			return err
		}
		return pe.Peek(unsafe.Slice((*uint32)(words), count), source)
	})
}
