package hip

// Vendor is a GPU's maker.
type Vendor string

// The vendors, as MOESHMEM_VENDOR spells them.
const (
	AMD    Vendor = "amd"
	NVIDIA Vendor = "nvidia"
)

// call names a driver entry point. Where both vendors have one, it takes the same arguments, except for callCopy.
type call int

const (
	callInit call = iota
	callVersion
	callErrorString
	callClearError
	callDeviceCount
	callDeviceName
	callDeviceUUID
	callDeviceAttribute
	callDeviceProperties
	callPeerAttribute
	callRetainContext
	callCurrentContext
	callPushContext
	callPopContext
	callGetDevice
	callSetDevice
	callEnablePeer
	callMalloc
	callMallocWithFlags
	callFree
	callMemoryInfo
	callFill
	callCopy
	callCopyRows  // NVIDIA only
	callCopyBatch // NVIDIA only, and optional
	callRegister
	callUnregister
	callMappedPointer
	callExport
	callImport
	callCloseImport
	callNewStream
	callDestroyStream
	callSyncStream
	callQueryStream
	callWrite32
	callWrite64
	callWriteBatch // NVIDIA only
	callLoadModule
	callUnloadModule
	callGetKernel
	callGetGlobal
	callKernelAttribute
	callLaunch
	callLaunchEarly // optional
	callIsCapturing
	callBeginCapture
	callEndCapture
	callInstantiate
	callDestroyGraph
	callUploadGraph
	callLaunchGraph
	callDestroyGraphExec
	callCount
)

// vendor is all that differs between GPU runtimes.
type vendor struct {
	name Vendor
	// load fails with os.ErrNotExist on a machine that shows no sign of this vendor.
	load    func() (library uintptr, name string, err error)
	oldest  string
	symbols [callCount]string
	// optional has the calls that older releases lack. A call is used only if the driver has the symbol given here.
	optional map[call]string
	// queuesVariable bounds the hardware queues of a process, and the driver reads it when it starts. Streams that
	// share a queue wait for each other, so the default would deadlock PEs that share a process and a GPU.
	queuesVariable            string
	defaultQueues, mostQueues int
	whyNoGPU                  func() error

	unitsAttribute       uintptr
	peerAccessAttribute  uintptr
	peerAtomicsAttribute uintptr
	sharedBytesAttribute uintptr
	// identify sets a device's Arch, Driver and context.
	identify func(*Device) error
}
