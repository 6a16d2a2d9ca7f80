package ucx

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/shm"
)

// ErrEmulated is the error of CheckCardReaches for memory that no card can reach.
var ErrEmulated = errors.New("no RDMA card reaches that memory, so UCX would emulate its puts")

// CheckCardReaches finds out whether an RDMA card reaches registered memory, of which it reads the word at address. UCX
// does not say: it registers memory that no card can reach without an error. But only a card's get ends with no help
// from its target, so a second worker makes one while w rests. Call it before Allow.
func (w *Worker) CheckCardReaches(m *Memory, address uint64) (err error) {
	const connectTimeout, getTimeout = 5 * time.Second, 200 * time.Millisecond
	options := w.options
	options.Receive = func(_, _ []byte) {}
	asker, err := Open(options)
	if err != nil {
		return err
	}
	defer asker.Close()
	defer func() { err = errors.Join(err, w.Allow(nil)) }()
	own, addressErr := w.Address()
	key, keyErr := m.Key()
	if err := errors.Join(addressErr, keyErr, w.Allow(asker.sources), asker.Allow(w.sources)); err != nil {
		return err
	}
	e, err := asker.Connect(own, key)
	if err != nil {
		return err
	}
	if !e.HasRDMA() {
		return ErrEmulated
	}
	var request Request
	defer asker.Abandon(&request)
	await := func(timeout time.Duration, running ...*Worker) (done bool) {
		// A last turn follows the timeout, which may have passed while this thread had no core.
		for start, inTime := time.Now(), true; !done && err == nil && inTime; done, err = asker.Done(&request) {
			inTime = time.Since(start) < timeout
			for _, worker := range running {
				worker.Progress()
			}
		}
		return done && err == nil
	}
	get := func(timeout time.Duration, running ...*Worker) (done bool) {
		request, err = e.Get(address, nil, shm.Address(shm.BytesOf(&asker.word)), uint64(unsafe.Sizeof(asker.word)))
		return await(timeout, running...)
	}
	// The first get also connects the two, for which both must run.
	if !get(connectTimeout, asker, w) {
		return fmt.Errorf("UCX cannot read its own memory through %s: %w", e.Transports(), cmp.Or(err, os.ErrDeadlineExceeded))
	}
	if get(getTimeout, asker) {
		return nil
	}
	await(connectTimeout, asker, w) // UCX can end the process if it answers a worker that has closed
	if err == nil && !w.offloadsGets {
		err = fmt.Errorf("UCX %s emulates every get: use 1.19 or later", w.version)
	}
	return cmp.Or(err, ErrEmulated)
}
