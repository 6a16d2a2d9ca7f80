package hip

// call names a driver entry point. The vendors give each the same arguments.
type call int

const (
	callInit call = iota
	callErrorString
	callDeviceCount
	callDeviceName
	callDeviceUUID
	callDeviceAttribute
	callPeerAttribute
	callRetainContext
	callPushContext
	callPopContext
	callEnablePeer
	callMalloc
	callFree
	callFill
	callCopy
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
	callLoadModule
	callUnloadModule
	callGetKernel
	callGetGlobal
	callKernelAttribute
	callLaunch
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
	name    string
	library string
	oldest  string
	symbols [callCount]string
	// environment holds defaults that the driver reads when it starts.
	environment map[string]string

	unitsAttribute       uintptr
	peerAccessAttribute  uintptr
	peerAtomicsAttribute uintptr
	sharedBytesAttribute uintptr
	arch                 func(*Device) (string, error)
}
