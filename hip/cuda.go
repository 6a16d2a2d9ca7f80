package hip

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/dl"
)

var cuda = &vendor{
	name:           NVIDIA,
	load:           openCUDA,
	oldest:         "a driver for CUDA 12.0 or later",
	queuesVariable: "CUDA_DEVICE_MAX_CONNECTIONS",
	defaultQueues:  8,
	mostQueues:     32,
	whyNoGPU: func() error {
		return errors.New("the CUDA driver sees no GPU: check CUDA_VISIBLE_DEVICES, and that nvidia-smi lists one")
	},

	optional: map[call]string{
		callLaunchEarly: "cuStreamBeginCaptureToGraph", // from that release on, it also works in graphs
		callCopyBatch:   "cuMemcpyBatchAsync",
		callMemoryInfo:  "cuMemGetInfo_v2", // only the tools need it
	},

	unitsAttribute:       16,
	peerAccessAttribute:  2,
	peerAtomicsAttribute: 3,
	sharedBytesAttribute: 8,
	virtualMemory:        virtualMemoryOfNVIDIA,
	identify:             identifyNVIDIA,
}

func openCUDA() (library uintptr, name string, err error) {
	name = "libcuda.so.1"
	library, err = dl.Open(name)
	return library, name, err
}

func identifyNVIDIA(d *Device) error {
	const majorAttribute, minorAttribute = 75, 76
	var version int32
	major, majorErr := d.attribute(majorAttribute)
	minor, minorErr := d.attribute(minorAttribute)
	versionErr := d.driver.call(callVersion, uintptr(unsafe.Pointer(&version)))
	d.Arch, d.Driver = fmt.Sprintf("sm_%d%d", major, minor), fmt.Sprintf("CUDA %d.%d", version/1000, version%1000/10)
	d.context = sync.OnceValues(func() (context uintptr, err error) {
		err = d.driver.call(callRetainContext, uintptr(unsafe.Pointer(&context)), uintptr(d.Ordinal))
		return context, err
	})
	return errors.Join(majorErr, minorErr, versionErr)
}

func virtualMemoryOfNVIDIA(d *Device) (virtualTraits, error) {
	const supportedAttribute, filesAttribute, directAttribute = 102, 103, 110
	supported, supportedErr := d.attribute(supportedAttribute)
	files, filesErr := d.attribute(filesAttribute)
	direct, directErr := d.attribute(directAttribute)
	return virtualTraits{supported: supported != 0 && files != 0, kind: kindPinned, coherent: true, direct: direct != 0},
		errors.Join(supportedErr, filesErr, directErr)
}
