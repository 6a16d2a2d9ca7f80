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

// symbols has the names of each call. A vendor that lacks the call has an empty one.
var symbols []map[Vendor]string

func declare(nvidia, amd string) call {
	symbols = append(symbols, map[Vendor]string{NVIDIA: nvidia, AMD: amd})
	return call(len(symbols) - 1)
}

var (
	callInit             = declare("cuInit", "hipInit")
	callVersion          = declare("cuDriverGetVersion", "hipRuntimeGetVersion")
	callErrorString      = declare("cuGetErrorString", "hipDrvGetErrorString")
	callClearError       = declare("", "hipGetLastError")
	callDeviceCount      = declare("cuDeviceGetCount", "hipGetDeviceCount")
	callDeviceName       = declare("cuDeviceGetName", "hipDeviceGetName")
	callDeviceUUID       = declare("cuDeviceGetUuid_v2", "hipDeviceGetUuid")
	callDeviceAttribute  = declare("cuDeviceGetAttribute", "hipDeviceGetAttribute")
	callDeviceProperties = declare("", "hipGetDevicePropertiesR0600")
	callDevicePCIAddress = declare("", "hipDeviceGetPCIBusId")
	callPeerAttribute    = declare("cuDeviceGetP2PAttribute", "hipDeviceGetP2PAttribute")
	callRetainContext    = declare("cuDevicePrimaryCtxRetain", "")
	callCurrentContext   = declare("cuCtxGetCurrent", "")
	callPushContext      = declare("cuCtxPushCurrent_v2", "")
	callPopContext       = declare("cuCtxPopCurrent_v2", "")
	callGetDevice        = declare("", "hipGetDevice")
	callSetDevice        = declare("", "hipSetDevice")
	callEnablePeer       = declare("cuCtxEnablePeerAccess", "hipDeviceEnablePeerAccess")
	callMalloc           = declare("cuMemAlloc_v2", "hipMalloc")
	callMallocWithFlags  = declare("", "hipExtMallocWithFlags")
	callFree             = declare("cuMemFree_v2", "hipFree")
	callMemoryInfo       = declare("cuMemGetInfo_v2", "hipMemGetInfo")
	callFill             = declare("cuMemsetD8Async", "hipMemsetD8Async")
	callCopy             = declare("cuMemcpyAsync", "hipMemcpyAsync")
	callCopyRows         = declare("cuMemcpy2DAsync_v2", "")
	callCopyBatch        = declare("cuMemcpyBatchAsync", "")
	callRegister         = declare("cuMemHostRegister_v2", "hipHostRegister")
	callUnregister       = declare("cuMemHostUnregister", "hipHostUnregister")
	callMappedPointer    = declare("cuMemHostGetDevicePointer_v2", "hipHostGetDevicePointer")
	callExport           = declare("cuIpcGetMemHandle", "hipIpcGetMemHandle")
	callImport           = declare("cuIpcOpenMemHandle_v2", "hipIpcOpenMemHandle")
	callCloseImport      = declare("cuIpcCloseMemHandle", "hipIpcCloseMemHandle")
	callExportRange      = declare("cuMemGetHandleForAddressRange", "")
	callFlushCard        = declare("cuFlushGPUDirectRDMAWrites", "")
	callSyncDevice       = declare("cuCtxSynchronize", "")
	callNewStream        = declare("cuStreamCreate", "hipStreamCreateWithFlags")
	callNewUrgentStream  = declare("cuStreamCreateWithPriority", "hipStreamCreateWithPriority")
	callNewEvent         = declare("cuEventCreate", "hipEventCreateWithFlags")
	callDestroyEvent     = declare("cuEventDestroy_v2", "hipEventDestroy")
	callRecordEvent      = declare("cuEventRecord", "hipEventRecord")
	callAwaitEvent       = declare("cuStreamWaitEvent", "hipStreamWaitEvent")
	callDestroyStream    = declare("cuStreamDestroy_v2", "hipStreamDestroy")
	callSyncStream       = declare("cuStreamSynchronize", "hipStreamSynchronize")
	callQueryStream      = declare("cuStreamQuery", "hipStreamQuery")
	callWrite32          = declare("cuStreamWriteValue32_v2", "hipStreamWriteValue32")
	callWrite64          = declare("cuStreamWriteValue64_v2", "hipStreamWriteValue64")
	callWriteBatch       = declare("cuStreamBatchMemOp_v2", "")
	callLoadModule       = declare("cuModuleLoadData", "hipModuleLoadData")
	callUnloadModule     = declare("cuModuleUnload", "hipModuleUnload")
	callGetKernel        = declare("cuModuleGetFunction", "hipModuleGetFunction")
	callGetGlobal        = declare("cuModuleGetGlobal_v2", "hipModuleGetGlobal")
	callKernelAttribute  = declare("cuFuncSetAttribute", "") // on AMD a workgroup may use all its shared memory unasked
	callLaunch           = declare("cuLaunchKernel", "hipModuleLaunchKernel")
	callLaunchEarly      = declare("cuLaunchKernelEx", "")
	callCaptureInfo      = declare("cuStreamGetCaptureInfo", "hipStreamGetCaptureInfo")
	callIsCapturing      = declare("cuStreamIsCapturing", "hipStreamIsCapturing")
	callBeginCapture     = declare("cuStreamBeginCapture_v2", "hipStreamBeginCapture")
	callEndCapture       = declare("cuStreamEndCapture", "hipStreamEndCapture")
	callInstantiate      = declare("cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags")
	callDestroyGraph     = declare("cuGraphDestroy", "hipGraphDestroy")
	callUploadGraph      = declare("cuGraphUpload", "hipGraphUpload")
	callLaunchGraph      = declare("cuGraphLaunch", "hipGraphLaunch")
	callDestroyGraphExec = declare("cuGraphExecDestroy", "hipGraphExecDestroy")
)

// virtualCalls serve only a [Range], so a driver that lacks any of them still loads.
var virtualCalls []call

func declareVirtual(name string) call {
	c := declare("cu"+name, "hip"+name)
	virtualCalls = append(virtualCalls, c)
	return c
}

var (
	callGranularity   = declareVirtual("MemGetAllocationGranularity")
	callReserveRange  = declareVirtual("MemAddressReserve")
	callFreeRange     = declareVirtual("MemAddressFree")
	callCreateMemory  = declareVirtual("MemCreate")
	callReleaseMemory = declareVirtual("MemRelease")
	callExportFile    = declareVirtual("MemExportToShareableHandle")
	callImportFile    = declareVirtual("MemImportFromShareableHandle")
	callMap           = declareVirtual("MemMap")
	callSetAccess     = declareVirtual("MemSetAccess")
	callUnmap         = declareVirtual("MemUnmap")
)

// vendor is all else that differs between GPU runtimes.
type vendor struct {
	name Vendor
	// load fails with os.ErrNotExist on a machine that shows no sign of this vendor.
	load   func() (library uintptr, name string, err error)
	oldest string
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
	// virtualMemory says what a device's driver does with a Range.
	virtualMemory func(*Device) (virtualTraits, error)
	// identify sets what the vendors report in different ways, such as a device's Arch, Driver and context.
	identify func(*Device) error
}
