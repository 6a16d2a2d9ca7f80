package ucx

import (
	"bytes"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/ebitengine/purego"
)

// Options describe a worker.
type Options struct {
	// Kind is the heap's kind of memory.
	Kind Kind
	// Loopback uses only the loopback device, for peers that are all on this host.
	Loopback bool
	// ListenAt is this host's address on the job's network, if that is known. TCP then uses no other device.
	ListenAt netip.Addr
	// Receive is called during Progress with the parts of each message, which it must not keep. It must not call the worker.
	Receive func(head, body []byte)
}

// Worker is a UCX context with its one worker.
type Worker struct {
	// AddedTCP says that the user's UCX_TLS left no network on this host.
	AddedTCP bool

	*library
	options         Options
	context, worker uintptr
	receiver        uintptr
	kinds           uint64
	eventFile       int32
	endpoints       map[*Endpoint]bool
	memories        map[*Memory]bool
	listeners       []*listener
	sources         []netip.Addr

	// These spare each call an allocation.
	arguments [7]uintptr
	request   requestParams

	// Libraries fill these in, so they cannot be on a Go stack.
	text, textBytes uintptr
	word            uint64
}

// Open loads UCX and makes a worker. No other host can connect to it by TCP before Allow.
func Open(o Options) (_ *Worker, err error) {
	w := &Worker{options: o, endpoints: map[*Endpoint]bool{}, memories: map[*Memory]bool{}}
	if w.library, err = loaded(); err != nil {
		return nil, err
	}
	if err = w.openContext(o); err == nil {
		err = w.openClosed(o)
	}
	if err != nil {
		w.Close()
		return nil, fmt.Errorf("starting UCX %s: %w; check UCX_TLS and UCX_NET_DEVICES against what `ucx_info -d` lists", w.version, err)
	}
	if err := w.Allow(nil); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// Version returns that of UCX.
func (w *Worker) Version() string { return w.version }

// OffloadsGets says whether this UCX lets a card make the gets of an endpoint that reports its peer's failure.
func (w *Worker) OffloadsGets() bool { return w.offloadsGets }

// Supports returns nil if UCX has a transport for a kind of memory.
func (w *Worker) Supports(kind Kind) error {
	if w.kinds>>kind&1 == 0 {
		return fmt.Errorf("this UCX has no transport for GPU memory: install one built with %s, and let UCX_TLS include %s_copy",
			kind.Toolkit(), gpuKinds[kind].prefix)
	}
	return nil
}

func (w *Worker) openContext(o Options) error {
	var config uintptr
	if err := w.try(callConfigRead, 0, 0, uintptr(unsafe.Pointer(&config))); err != nil {
		return err
	}
	defer w.invoke(callConfigRelease, config)
	settings, addedTCP := o.settings(RDMAPorts())
	w.AddedTCP = addedTCP
	for name, value := range settings {
		// Older versions know a transport's setting only by its bare name, and newer ones refuse that.
		if w.set(config, strings.TrimPrefix(name, "TCP_"), value) == nil {
			continue
		}
		if err := w.set(config, name, value); err != nil {
			return fmt.Errorf("setting %s: %w", name, err)
		}
	}
	// Told of many peers, UCX would take InfiniBand's DC transport, on which closing an endpoint stops none of a peer's puts.
	params := contextParams{mask: contextHasFeatures, features: featureRMA | featureAM | featureWakeup}
	if err := w.try(callInit, apiMajor, apiMinor, uintptr(unsafe.Pointer(&params)), config, uintptr(unsafe.Pointer(&w.context))); err != nil {
		return err
	}
	attributes := contextAttributes{mask: attributesHaveMemoryKinds}
	err := w.try(callQuery, w.context, uintptr(unsafe.Pointer(&attributes)))
	w.kinds = attributes.memoryKinds
	return err
}

func (w *Worker) set(config uintptr, name, value string) error {
	key, text := []byte(name+"\x00"), []byte(value+"\x00")
	return w.try(callConfigModify, config, uintptr(unsafe.Pointer(&key[0])), uintptr(unsafe.Pointer(&text[0])))
}

func (w *Worker) openWorker(o Options) error {
	params := workerParams{mask: workerHasThreadMode, threadMode: threadModeSerialized}
	if err := w.try(callNewWorker, w.context, uintptr(unsafe.Pointer(&params)), uintptr(unsafe.Pointer(&w.worker))); err != nil {
		return err
	}
	w.receiver = addHandler(o.Receive)
	handler := handlerParams{mask: handlerHasAll, flags: handlerWholeMessage, callback: onMessage(), argument: w.receiver}
	if err := w.try(callSetHandler, w.worker, uintptr(unsafe.Pointer(&handler))); err != nil {
		return err
	}
	return w.try(callEventFile, w.worker, uintptr(unsafe.Pointer(&w.eventFile)))
}

// Close frees the worker, with its endpoints and memory. It waits for no peer.
func (w *Worker) Close() {
	for e := range w.endpoints {
		e.forget()
	}
	if w.worker != 0 {
		w.invoke(callDestroyWorker, w.worker)
	}
	for m := range w.memories {
		m.Close()
	}
	if w.context != 0 {
		w.invoke(callCleanup, w.context)
	}
	handlers.Delete(w.receiver)
	w.worker, w.context, w.listeners = 0, 0, nil
}

// Address returns what a peer needs to connect.
func (w *Worker) Address() ([]byte, error) {
	var at, length uintptr
	if err := w.try(callAddress, w.worker, uintptr(unsafe.Pointer(&at)), uintptr(unsafe.Pointer(&length))); err != nil {
		return nil, err
	}
	defer w.invoke(callReleaseAddress, w.worker, at)
	return bytes.Clone(unsafe.Slice(foreign(at), length)), nil
}

// Progress advances all communication without waiting, and says whether anything happened.
func (w *Worker) Progress() bool { return uint32(w.invoke(callProgress, w.worker)) != 0 }

// EventFile returns a file that, after Arm, becomes readable when Progress has work.
func (w *Worker) EventFile() int { return int(w.eventFile) }

// Arm prepares EventFile for a wait. It returns false if Progress has work now.
func (w *Worker) Arm() bool { return status(w.invoke(callArm, w.worker)) == statusOK }

// invoke makes a call whose arguments point at nothing on a Go stack.
func (w *Worker) invoke(c call, arguments ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(w.entries[c], w.arguments[:copy(w.arguments[:], arguments)]...)
	return result
}

// try makes a call that returns a status.
//
//go:uintptrescapes
func (w *Worker) try(c call, arguments ...uintptr) error {
	return w.failure(symbols[c], status(w.invoke(c, arguments...)))
}

// purego allows a process only a limited number of callbacks, so there are two, and their argument picks a handler.
var (
	handlers    sync.Map
	lastHandler atomic.Uintptr

	onMessage = sync.OnceValue(func() uintptr {
		return purego.NewCallback(func(handler, head, headBytes, body, bodyBytes, _ uintptr) uintptr {
			if receive, found := handlers.Load(handler); found {
				receive.(func(head, body []byte))(unsafe.Slice(foreign(head), headBytes), unsafe.Slice(foreign(body), bodyBytes))
			}
			return uintptr(statusOK)
		})
	})
	onFailure = sync.OnceValue(func() uintptr {
		return purego.NewCallback(func(handler, _, cause uintptr) uintptr {
			if fail, found := handlers.Load(handler); found {
				fail.(func(status))(status(cause))
			}
			return 0
		})
	})
)

func addHandler(handler any) uintptr {
	id := lastHandler.Add(1)
	handlers.Store(id, handler)
	return id
}

// Memory is a registered range.
type Memory struct {
	worker *Worker
	handle uintptr
	kind   Kind
}

// Register lets puts and gets use a range, which Go's collector must not own.
func (w *Worker) Register(address, length uint64, kind Kind) (*Memory, error) {
	if err := w.Supports(kind); err != nil {
		return nil, err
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
