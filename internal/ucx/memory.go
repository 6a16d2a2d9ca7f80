package ucx

import (
	"bytes"
	"errors"
	"unsafe"
)

// Memory is a registered range.
type Memory struct {
	worker *Worker
	handle uintptr
	kind   Kind
}

// Register lets puts and gets use a range, which Go's collector must not own.
func (w *Worker) Register(address, length uint64, kind Kind) (*Memory, error) {
	if w.kinds>>kind&1 == 0 {
		return nil, errors.New("this UCX has no transport for GPU memory")
	}
	m := &Memory{worker: w, kind: kind}
	params := mapParams{mask: mapHasAddress | mapHasBytes | mapHasKind, address: address, bytes: length, kind: kind}
	if err := w.try(callMap, w.context, uintptr(unsafe.Pointer(&params)), uintptr(unsafe.Pointer(&m.handle))); err != nil {
		return nil, err
	}
	w.memories[m] = true
	return m, nil
}

// Key returns what a peer needs to reach the range.
func (m *Memory) Key() ([]byte, error) {
	var at, length uintptr
	w := m.worker
	if err := w.try(callPackKey, w.context, m.handle, uintptr(unsafe.Pointer(&at)), uintptr(unsafe.Pointer(&length))); err != nil {
		return nil, err
	}
	defer w.invoke(callReleaseKeyBuffer, at)
	return bytes.Clone(unsafe.Slice(foreign(at), length)), nil
}

// Close undoes Register.
func (m *Memory) Close() {
	delete(m.worker.memories, m)
	m.worker.invoke(callUnmap, m.worker.context, m.handle)
}
