package hip

import "fmt"

var cuda = &vendor{
	name:    "CUDA",
	library: "libcuda.so.1",
	oldest:  "a driver for CUDA 12.0 or later",
	// Streams that share a hardware queue wait for each other. The default of 8
	// queues would deadlock PEs that share a process and a GPU.
	environment: map[string]string{"CUDA_DEVICE_MAX_CONNECTIONS": "32"},

	unitsAttribute:       16,
	peerAccessAttribute:  2,
	peerAtomicsAttribute: 3,
	sharedBytesAttribute: 8,
	arch: func(d *Device) (string, error) {
		const majorAttribute, minorAttribute = 75, 76
		major, err := d.attribute(majorAttribute)
		if err != nil {
			return "", err
		}
		minor, err := d.attribute(minorAttribute)
		return fmt.Sprintf("sm_%d%d", major, minor), err
	},

	symbols: [callCount]string{
		callInit:             "cuInit",
		callErrorString:      "cuGetErrorString",
		callDeviceCount:      "cuDeviceGetCount",
		callDeviceName:       "cuDeviceGetName",
		callDeviceUUID:       "cuDeviceGetUuid_v2",
		callDeviceAttribute:  "cuDeviceGetAttribute",
		callPeerAttribute:    "cuDeviceGetP2PAttribute",
		callRetainContext:    "cuDevicePrimaryCtxRetain",
		callPushContext:      "cuCtxPushCurrent_v2",
		callPopContext:       "cuCtxPopCurrent_v2",
		callEnablePeer:       "cuCtxEnablePeerAccess",
		callMalloc:           "cuMemAlloc_v2",
		callFree:             "cuMemFree_v2",
		callFill:             "cuMemsetD8Async",
		callCopy:             "cuMemcpyAsync",
		callRegister:         "cuMemHostRegister_v2",
		callUnregister:       "cuMemHostUnregister",
		callMappedPointer:    "cuMemHostGetDevicePointer_v2",
		callExport:           "cuIpcGetMemHandle",
		callImport:           "cuIpcOpenMemHandle_v2",
		callCloseImport:      "cuIpcCloseMemHandle",
		callNewStream:        "cuStreamCreate",
		callDestroyStream:    "cuStreamDestroy_v2",
		callSyncStream:       "cuStreamSynchronize",
		callQueryStream:      "cuStreamQuery",
		callWrite32:          "cuStreamWriteValue32_v2",
		callWrite64:          "cuStreamWriteValue64_v2",
		callLoadModule:       "cuModuleLoadData",
		callUnloadModule:     "cuModuleUnload",
		callGetKernel:        "cuModuleGetFunction",
		callGetGlobal:        "cuModuleGetGlobal_v2",
		callKernelAttribute:  "cuFuncSetAttribute",
		callLaunch:           "cuLaunchKernel",
		callIsCapturing:      "cuStreamIsCapturing",
		callBeginCapture:     "cuStreamBeginCapture_v2",
		callEndCapture:       "cuStreamEndCapture",
		callInstantiate:      "cuGraphInstantiateWithFlags",
		callDestroyGraph:     "cuGraphDestroy",
		callUploadGraph:      "cuGraphUpload",
		callLaunchGraph:      "cuGraphLaunch",
		callDestroyGraphExec: "cuGraphExecDestroy",
	},
}
