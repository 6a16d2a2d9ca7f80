package hip

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These are the scopes in which a network card's writes to a GPU are seen in order.
const (
	orderedForOwner = 100
	orderedForAll   = 200
)

// CheckDMABuf exports whole pages of device memory as a dma-buf, by which a network card can reach them, and closes it
// again. Memory that was imported by a [Handle] gives none. Only NVIDIA has this call.
func (d *Device) CheckDMABuf(p Ptr, bytes int64) error {
	const dmaBuf = 1
	if d.Vendor != NVIDIA {
		return errors.ErrUnsupported
	}
	var file int32
	pages := uintptr(bytes) &^ uintptr(os.Getpagesize()-1)
	if err := d.call(callExportRange, uintptr(unsafe.Pointer(&file)), uintptr(p), max(pages, uintptr(os.Getpagesize())), dmaBuf, 0); err != nil {
		return fmt.Errorf("the GPU's memory gives no dma-buf: %w", err)
	}
	return unix.Close(int(file))
}

// NeedsCardFlush says whether kernels might see a network card's writes to d out of order, unless FlushCard comes between
// them. withPeers includes the kernels of other GPUs. It is true in doubt. Only NVIDIA has this call and the next.
func (d *Device) NeedsCardFlush(withPeers bool) bool {
	const orderingAttribute = 118
	ordering, err := d.attribute(orderingAttribute)
	return err != nil || ordering < orderedForOwner || withPeers && ordering < orderedForAll
}

// FlushCard waits until every GPU would see what network cards have written to d.
func (d *Device) FlushCard() error { return d.invoke(callFlushCard, 0, orderedForAll) }
