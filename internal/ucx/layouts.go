package ucx

// These are the first fields of ucp.h's structures. UCX reads only those that a mask names, so later versions work too.

type contextParams struct {
	mask, features uint64
}

type contextAttributes struct {
	mask        uint64
	_           [2]uint64
	memoryKinds uint64
}

type workerParams struct {
	mask       uint64
	threadMode uint32
}

type handlerParams struct {
	mask               uint64
	id, flags          uint32
	callback, argument uintptr
}

type mapParams struct {
	mask, address, bytes uint64
	_                    [2]uint32
	kind                 Kind
}

type endpointParams struct {
	mask               uint64
	address            *byte
	errorMode          uint32
	callback, argument uintptr
}

type endpointAttributes struct {
	mask       uint64
	_          [36]uint64
	transports *transportEntry
	count      uint32
	entryBytes uintptr
}

type transportEntry struct{ name, device uintptr }

type requestParams struct {
	mask, flags uint32
	_           [5]uint64
	kind        Kind
	_           uint64
	memory      uintptr
}

const (
	contextHasFeatures                   = 1 << 0
	featureRMA, featureWakeup, featureAM = 1 << 1, 1 << 4, 1 << 6
	attributesHaveMemoryKinds            = 1 << 2

	workerHasThreadMode  = 1 << 0
	threadModeSerialized = 1

	handlerHasAll       = 1<<4 - 1
	handlerWholeMessage = 1 << 0

	mapHasAddress, mapHasBytes, mapHasKind = 1 << 0, 1 << 1, 1 << 4

	endpointHasAddress, endpointHasErrorMode, endpointHasHandler = 1 << 0, 1 << 1, 1 << 2
	attributesHaveTransports                                     = 1 << 3
	errorModePeer                                                = 1

	requestHasFlags, requestHasKind, requestHasMemory = 1 << 4, 1 << 6, 1 << 8
	requestAtOnce                                     = 1 << 18
	sendEager                                         = 1 << 1
	closeForce                                        = 1 << 0
)

// Kind is a ucs_memory_type_t.
type Kind uint32

// The kinds of memory.
const (
	Host Kind = 0
	CUDA Kind = 1
	ROCm Kind = 3
)

// gpuKinds has what UCX calls each vendor's parts: its toolkit, and the prefix of its transports.
var gpuKinds = map[Kind]struct{ toolkit, prefix string }{CUDA: {"CUDA", "cuda"}, ROCm: {"ROCm", "rocm"}}

// Toolkit names what UCX must be built with to have a kind of GPU memory.
func (k Kind) Toolkit() string { return gpuKinds[k].toolkit }
