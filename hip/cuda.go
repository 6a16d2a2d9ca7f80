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
	const majorAttribute, minorAttribute, sharedBytesAttribute = 75, 76, 97
	var version int32
	major, majorErr := d.attribute(majorAttribute)
	minor, minorErr := d.attribute(minorAttribute)
	versionErr := d.driver.call(callVersion, uintptr(unsafe.Pointer(&version)))
	d.Arch, d.Driver = fmt.Sprintf("sm_%d%d", major, minor), fmt.Sprintf("CUDA %d.%d", version/1000, version%1000/10)
	sharedBytes, sharedErr := d.attribute(sharedBytesAttribute)
	d.SharedBytes, d.Exclusive = sharedBytes, admitsOneProcess(d)
	d.context = sync.OnceValues(func() (context uintptr, err error) {
		err = d.driver.call(callRetainContext, uintptr(unsafe.Pointer(&context)), uintptr(d.Ordinal))
		if hasCode(err, codeUnavailable) {
			err = fmt.Errorf("%w: another process has GPU %d in exclusive-process mode: "+
				"start MPS, or set the default mode with nvidia-smi -c DEFAULT", err, d.Ordinal)
		}
		return context, err
	})
	return errors.Join(majorErr, minorErr, sharedErr, versionErr)
}

// admitsOneProcess is false in doubt, as on a driver before CUDA 12.3, which does not say whether MPS runs.
func admitsOneProcess(d *Device) bool {
	const modeAttribute, mpsAttribute, exclusiveProcess = 20, 133, 3
	if mode, err := d.attribute(modeAttribute); err != nil || mode != exclusiveProcess {
		return false
	}
	mps, err := d.attribute(mpsAttribute)
	return err == nil && mps == 0
}

func virtualMemoryOfNVIDIA(d *Device) (virtualTraits, error) {
	const supportedAttribute, filesAttribute, directAttribute = 102, 103, 110
	supported, supportedErr := d.attribute(supportedAttribute)
	files, filesErr := d.attribute(filesAttribute)
	direct, directErr := d.attribute(directAttribute)
	return virtualTraits{supported: supported != 0 && files != 0, kind: kindPinned, coherent: true, direct: direct != 0},
		errors.Join(supportedErr, filesErr, directErr)
}
