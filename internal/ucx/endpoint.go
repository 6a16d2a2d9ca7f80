package ucx

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/internal/shm"
)

// Endpoint is a connection to one peer, and to one range of its memory.
type Endpoint struct {
	worker      *Worker
	handle, key uintptr
	handler     uintptr
	failure     atomic.Int32 // UCX has a thread of its own, which may be the one to notice
}

// Connect starts to connect to the worker at address. An empty key leaves only Send.
func (w *Worker) Connect(address, key []byte) (*Endpoint, error) {
	if len(address) == 0 {
		return nil, errors.New("the peer has no UCX address")
	}
	e := &Endpoint{worker: w}
	e.handler = addHandler(func(cause status) { e.failure.Store(int32(cause)) }) // pairs with the load in Err
	params := endpointParams{
		mask:    endpointHasAddress | endpointHasErrorMode | endpointHasHandler,
		address: &address[0], errorMode: errorModePeer, callback: onFailure(), argument: e.handler,
	}
	if err := w.try(callNewEndpoint, w.worker, uintptr(unsafe.Pointer(&params)), uintptr(unsafe.Pointer(&e.handle))); err != nil {
		handlers.Delete(e.handler)
		return nil, err
	}
	w.endpoints[e] = true
	if len(key) == 0 {
		return e, nil
	}
	if err := w.try(callUnpackKey, e.handle, uintptr(unsafe.Pointer(&key[0])), uintptr(unsafe.Pointer(&e.key))); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

// HasRDMA says whether the connection has a reliable InfiniBand or RoCE transport. With UCX 1.13 it says no.
func (e *Endpoint) HasRDMA() bool {
	return slices.ContainsFunc(e.queryTransports(), func(name string) bool {
		return strings.HasPrefix(name, "rc_") || strings.HasPrefix(name, "dc_")
	})
}

var printedLane = regexp.MustCompile(`lane\[\d+\]: +\d+:(\w+/\S+)\.\d+ `)

// Transports names the connection's transports and their devices, such as tcp/eth0.
func (e *Endpoint) Transports() []string {
	names := e.queryTransports()
	if names != nil {
		return names
	}
	// UCX 1.13 can only print them.
	w := e.worker
	stream := w.invoke(callOpenText, uintptr(unsafe.Pointer(&w.text)), uintptr(unsafe.Pointer(&w.textBytes)))
	if stream == 0 {
		return nil
	}
	w.invoke(callPrintEndpoint, e.handle, stream)
	w.invoke(callCloseText, stream)
	defer w.invoke(callFreeText, w.text)
	for _, lane := range printedLane.FindAllSubmatch(unsafe.Slice(foreign(w.text), w.textBytes), -1) {
		names = append(names, string(lane[1]))
	}
	return names
}

func (e *Endpoint) queryTransports() (names []string) {
	entries := make([]transportEntry, 64)
	attributes := endpointAttributes{
		mask: attributesHaveTransports, transports: &entries[0], count: uint32(len(entries)), entryBytes: unsafe.Sizeof(entries[0]),
	}
	if e.worker.try(callQueryEndpoint, e.handle, uintptr(unsafe.Pointer(&attributes))) != nil {
		return nil
	}
	for _, entry := range entries[:attributes.count] {
		if entry.name != 0 {
			names = append(names, unix.BytePtrToString(foreign(entry.name))+"/"+unix.BytePtrToString(foreign(entry.device)))
		}
	}
	return names
}

// Err returns why the connection broke, or nil.
func (e *Endpoint) Err() error { return e.worker.failure("UCX", status(e.failure.Load())) }

// Close cancels what is under way, and waits for no peer. It returns once UCX has let go of the memory of the puts and
// gets in transfers, which it frees. Over TCP, do not close an endpoint that is sending and has not failed: UCX 1.22
// would later use it after freeing it.
func (e *Endpoint) Close(transfers ...Request) {
	const timeout = time.Second
	w := e.worker
	closing, _ := w.started(callCloseEndpoint, w.invoke(callCloseEndpoint, e.handle, w.with(requestParams{mask: requestHasFlags, flags: closeForce})))
	left := append(transfers, closing)
	for start := time.Now(); time.Since(start) < timeout && len(left) > 0; {
		if done, _ := w.Done(&left[0]); done {
			left = left[1:]
		} else {
			w.Progress()
		}
	}
	// Cancelled requests use the key until they are done.
	if len(left) == 0 {
		e.forget()
	}
	for i := range left {
		w.Abandon(&left[i])
	}
}

func (e *Endpoint) forget() {
	if e.key != 0 {
		e.worker.invoke(callDestroyKey, e.key)
	}
	handlers.Delete(e.handler)
	delete(e.worker.endpoints, e)
}

// Put starts to copy from local, in m, to the peer's address. Only a Flush says that it has arrived. m may be nil
// for a few bytes of host memory that is not on a Go stack.
func (e *Endpoint) Put(remote uint64, m *Memory, local, bytes uint64) (Request, error) {
	return e.transfer(callPut, remote, m, local, bytes)
}

// Get starts to copy the other way.
func (e *Endpoint) Get(remote uint64, m *Memory, local, bytes uint64) (Request, error) {
	return e.transfer(callGet, remote, m, local, bytes)
}

func (e *Endpoint) transfer(c call, remote uint64, m *Memory, local, bytes uint64) (Request, error) {
	w := e.worker
	params := requestParams{mask: requestHasKind, kind: Host}
	if m != nil {
		params = requestParams{mask: requestHasKind | requestHasMemory, kind: m.kind, memory: m.handle}
	}
	return e.start(c, e.handle, uintptr(local), uintptr(bytes), uintptr(remote), e.key, w.with(params))
}

// Flush returns a request that is done when the earlier puts are in the peer's memory.
func (e *Endpoint) Flush() (Request, error) {
	return e.start(callFlush, e.handle, e.worker.with(requestParams{}))
}

// Send starts to send a message with a short head to the peer's Receive. Its parts must not be on
// a Go stack, and must be kept until the request is done. Messages may overtake puts, and each other.
func (e *Endpoint) Send(head, body []byte) (Request, error) {
	w := e.worker
	params := w.with(requestParams{mask: requestHasFlags | requestHasKind, flags: sendEager, kind: Host})
	return e.start(callSend, e.handle, 0, uintptr(shm.Address(head)), uintptr(len(head)), uintptr(shm.Address(body)), uintptr(len(body)), params)
}

// SendAtOnce is Send, if UCX can be done with the message's parts before it returns. Otherwise it sends nothing.
func (e *Endpoint) SendAtOnce(head, body []byte) (sent bool, err error) {
	if err := e.Err(); err != nil {
		return false, err
	}
	w := e.worker
	params := w.with(requestParams{mask: requestHasFlags | requestHasKind | requestAtOnce, flags: sendEager, kind: Host})
	result := w.invoke(callSend, e.handle, 0, uintptr(shm.Address(head)), uintptr(len(head)), uintptr(shm.Address(body)), uintptr(len(body)), params)
	if int64(result) == int64(statusNoResource) {
		return false, nil
	}
	_, err = w.started(callSend, result)
	return err == nil, err
}

// start refuses a broken endpoint, on which UCX 1.22 would fault.
func (e *Endpoint) start(c call, arguments ...uintptr) (Request, error) {
	if err := e.Err(); err != nil {
		return 0, err
	}
	return e.worker.started(c, e.worker.invoke(c, arguments...))
}

// Request is an operation under way. Zero is one that is done.
type Request uintptr

func (w *Worker) with(params requestParams) uintptr {
	w.request = params
	return uintptr(unsafe.Pointer(&w.request))
}

// started reads a ucs_status_ptr_t.
func (w *Worker) started(c call, result uintptr) (Request, error) {
	if code := int64(result); code < 0 && code >= int64(statusLast) {
		return 0, w.failure(symbols[c], status(code))
	}
	return Request(result), nil
}

// Done says whether a request has ended, and if so frees and zeroes it.
func (w *Worker) Done(r *Request) (bool, error) {
	if *r == 0 {
		return true, nil
	}
	state := status(w.invoke(callRequestStatus, uintptr(*r)))
	if state == statusInProgress {
		return false, nil
	}
	w.Abandon(r)
	return true, w.failure("UCX", state)
}

// Abandon frees and zeroes a request, whose operation goes on.
func (w *Worker) Abandon(r *Request) {
	if *r != 0 {
		w.invoke(callFreeRequest, uintptr(*r))
	}
	*r = 0
}
