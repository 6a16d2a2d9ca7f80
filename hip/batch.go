package hip

import (
	"errors"
	"slices"
	"unsafe"
)

// Batch is a set of copies, which run in any order, followed by stores, which run in order. Queuing it costs much less
// than a call for each. Only NVIDIA has it. The zero value is empty.
type Batch struct {
	dsts, srcs []Ptr
	sizes      []int64
	stores     []streamStore

	// These are arguments, kept here so that Submit allocates nothing.
	attributes    copyAttributes
	first, failed uint64
}

// copyAttributes is a CUmemcpyAttributes.
type copyAttributes struct {
	sourceOrder uint32
	_           [4]uint32
	flags       uint32
}

// streamStore is a CUstreamBatchMemOpParams.
type streamStore struct {
	operation uint64
	at        Ptr
	value     uint64
	_         [3]uint64
}

const (
	operationStore32 = 2
	operationStore64 = 5
)

// Copy adds a copy of at least one byte. It must not write what another of the batch reads or writes.
func (b *Batch) Copy(dst, src Ptr, bytes int64) {
	b.dsts, b.srcs, b.sizes = append(b.dsts, dst), append(b.srcs, src), append(b.sizes, bytes)
}

// Write32 adds a store, which follows all the copies and the earlier stores.
func (b *Batch) Write32(p Ptr, value uint32) {
	b.stores = append(b.stores, streamStore{operation: operationStore32, at: p, value: uint64(value)})
}

// Write64 is Write32 for a 64-bit word.
func (b *Batch) Write64(p Ptr, value uint64) {
	b.stores = append(b.stores, streamStore{operation: operationStore64, at: p, value: value})
}

// Submit queues b on s, which is not a default stream, and empties it. It returns the driver calls that this took:
// one for the copies and one for each 255 stores. A driver before CUDA 12.8 takes one for each copy.
func (d *Device) Submit(s Stream, b *Batch) (calls int, err error) {
	const mostStores = 255
	defer func() { b.dsts, b.srcs, b.sizes, b.stores = b.dsts[:0], b.srcs[:0], b.sizes[:0], b.stores[:0] }()
	if d.Vendor != NVIDIA {
		return 0, errors.New("hip: a Batch needs an NVIDIA GPU: use Copy and Write64")
	}
	if calls, err = d.submitCopies(s, b); err != nil {
		return calls, err
	}
	for stores := range slices.Chunk(b.stores, mostStores) {
		calls++
		if err := d.call(callWriteBatch, uintptr(s), uintptr(len(stores)), uintptr(unsafe.Pointer(&stores[0])), 0); err != nil {
			return calls, err
		}
	}
	return calls, nil
}

// submitCopies batches even one copy, since within host memory the plain call waits for s and uses the caller's core.
func (d *Device) submitCopies(s Stream, b *Batch) (calls int, err error) {
	if len(b.sizes) > 0 && d.driver.entries[callCopyBatch] != 0 {
		const inStreamOrder, preferCopyEngine = 1, 1
		b.attributes = copyAttributes{sourceOrder: inStreamOrder, flags: preferCopyEngine}
		err := d.call(callCopyBatch, uintptr(unsafe.Pointer(&b.dsts[0])), uintptr(unsafe.Pointer(&b.srcs[0])),
			uintptr(unsafe.Pointer(&b.sizes[0])), uintptr(len(b.sizes)),
			uintptr(unsafe.Pointer(&b.attributes)), uintptr(unsafe.Pointer(&b.first)), 1, uintptr(unsafe.Pointer(&b.failed)), uintptr(s))
		if err == nil || !hasCode(err, codeNotSupported) {
			return 1, err
		}
	}
	for ; calls < len(b.sizes) && err == nil; calls++ {
		err = d.Copy(s, b.dsts[calls], b.srcs[calls], b.sizes[calls])
	}
	return calls, err
}
