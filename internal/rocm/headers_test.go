package rocm

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/testing/need"
)

func rocmPath(t *testing.T) string {
	root := os.Getenv("ROCM_PATH")
	need.That(t, need.ROCm, root != "")
	return root
}

func TestEverySymbolResolvesInROCr(t *testing.T) {
	rocmPath(t)
	_, _, err := OpenHIP()
	require.NoError(t, err)
	h, err := loadHSA()
	require.NoError(t, err)
	for _, symbol := range requiredSymbols {
		require.NotZero(t, h[symbol], symbol)
	}
	// Started or not, ROCr refuses this, and says why in words.
	require.ErrorContains(t, h.call("hsa_agent_get_info", 0, 0, 0), "HSA_STATUS_ERROR")
}

// A C compiler checks the Go definitions against the headers, wherever those have them.
func TestLayoutsMatchTheHeaders(t *testing.T) {
	root, compiler := rocmPath(t), os.Getenv("CC_FOR_HEADERS")
	need.That(t, need.Clang, compiler != "")
	var source strings.Builder
	source.WriteString("#include <stddef.h>\n#include <hsa/hsa_ext_amd.h>\n#include <hsa/amd_hsa_signal.h>\n#include <linux/kfd_ioctl.h>\n")
	equal := func(expression string, value any) {
		fmt.Fprintf(&source, "_Static_assert((%s) == %d, \"Go has %[2]d\");\n", expression, value)
	}
	fields := func(structure string, offsets map[string]uintptr) {
		for field, offset := range offsets {
			equal(fmt.Sprintf("offsetof(%s, %s)", structure, field), offset)
		}
	}
	only := func(condition string, check func()) {
		fmt.Fprintf(&source, "#if %s\n", condition)
		check()
		source.WriteString("#endif\n")
	}

	var (
		pointer hsaPointerInfo
		queue   hsaQueue
		signal  hsaSignal
		wanted  hsaQueueRequest
		create  createQueueArgs
		alloc   allocArgs
		mapping mapArgs
		packet  dispatchPacket
	)
	fields("hsa_amd_pointer_info_t", map[string]uintptr{"type": unsafe.Offsetof(pointer.kind), "agentOwner": unsafe.Offsetof(pointer.owner)})
	fields("hsa_queue_t", map[string]uintptr{"base_address": unsafe.Offsetof(queue.ring), "doorbell_signal": unsafe.Offsetof(queue.signal)})
	fields("hsa_queue_t", map[string]uintptr{"size": unsafe.Offsetof(queue.size)})
	fields("hsa_kernel_dispatch_packet_t", map[string]uintptr{
		"workgroup_size_x": unsafe.Offsetof(packet.workgroup), "grid_size_x": unsafe.Offsetof(packet.grid),
		"private_segment_size": unsafe.Offsetof(packet.scratchBytes), "group_segment_size": unsafe.Offsetof(packet.sharedBytes),
		"kernel_object": unsafe.Offsetof(packet.kernel), "kernarg_address": unsafe.Offsetof(packet.arguments),
		"completion_signal": unsafe.Offsetof(packet.signal),
	})
	equal("HSA_PACKET_TYPE_KERNEL_DISPATCH | 1 << HSA_PACKET_HEADER_BARRIER | 1 << 16 + HSA_KERNEL_DISPATCH_PACKET_SETUP_DIMENSIONS | "+
		"HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE | HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE",
		dispatchHeader)
	fields("amd_signal_t", map[string]uintptr{"kind": unsafe.Offsetof(signal.kind), "hardware_doorbell_ptr": unsafe.Offsetof(signal.doorbell)})
	fields("struct kfd_ioctl_create_queue_args", map[string]uintptr{
		"ring_base_address": unsafe.Offsetof(create.ring), "write_pointer_address": unsafe.Offsetof(create.writePtr),
		"read_pointer_address": unsafe.Offsetof(create.readPtr), "doorbell_offset": unsafe.Offsetof(create.doorbellOffset),
		"ring_size": unsafe.Offsetof(create.ringBytes), "gpu_id": unsafe.Offsetof(create.gpu), "queue_type": unsafe.Offsetof(create.kind),
		"queue_percentage": unsafe.Offsetof(create.percent), "queue_priority": unsafe.Offsetof(create.priority), "queue_id": unsafe.Offsetof(create.id),
	})
	fields("struct kfd_ioctl_alloc_memory_of_gpu_args", map[string]uintptr{
		"va_addr": unsafe.Offsetof(alloc.address), "size": unsafe.Offsetof(alloc.bytes), "handle": unsafe.Offsetof(alloc.handle),
		"gpu_id": unsafe.Offsetof(alloc.gpu), "flags": unsafe.Offsetof(alloc.flags),
	})
	fields("struct kfd_ioctl_map_memory_to_gpu_args", map[string]uintptr{
		"device_ids_array_ptr": unsafe.Offsetof(mapping.gpus), "n_devices": unsafe.Offsetof(mapping.count),
	})
	for expression, value := range map[string]any{
		"HSA_AMD_AGENT_INFO_DRIVER_UID": agentDriverUID, "HSA_AGENT_INFO_QUEUE_MIN_SIZE": agentLeastPackets,
		"AMD_SIGNAL_KIND_DOORBELL": doorbellSignal, "HSA_AMD_QUEUE_PRIORITY_NORMAL": priorityNormal,
		"HSA_AMD_AGENT_INFO_HDP_FLUSH": agentHDPFlush, "offsetof(hsa_amd_hdp_flush_t, HDP_MEM_FLUSH_CNTL)": 0,
		"HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT": symbolKernelObject, "HSA_PROFILE_FULL": profileFull,
		"HSA_AMD_QUEUE_PRIORITY_HIGH": priorityHigh, "HSA_AMD_SIGNAL_AMD_GPU_ONLY": signalForGPUsOnly,
		"sizeof(hsa_kernel_dispatch_packet_t)": unsafe.Sizeof(dispatchPacket{}),
		"AMDKFD_IOC_GET_VERSION":               request(getVersion, unsafe.Sizeof(versionArgs{})),
		"AMDKFD_IOC_DESTROY_QUEUE":             request(destroyQueue, unsafe.Sizeof(destroyQueueArgs{})),
		"AMDKFD_IOC_ALLOC_MEMORY_OF_GPU":       request(allocMemory, unsafe.Sizeof(alloc)),
		"AMDKFD_IOC_FREE_MEMORY_OF_GPU":        request(freeMemory, unsafe.Sizeof(alloc.handle)),
		"AMDKFD_IOC_MAP_MEMORY_TO_GPU":         request(mapMemory, unsafe.Sizeof(mapping)),
		"AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU":     request(unmapMemory, unsafe.Sizeof(mapping)),
		"_IOC_NR(AMDKFD_IOC_CREATE_QUEUE)":     createQueue,
		"KFD_IOC_QUEUE_TYPE_SDMA":              queueSDMA, "KFD_IOC_QUEUE_TYPE_SDMA_XGMI": queueXGMI,
	} {
		equal(expression, value)
	}
	for name, flag := range map[string]uint32{
		"VRAM": memoryVRAM, "GTT": memoryGTT, "UNCACHED": memoryUncached, "COHERENT": memoryCoherent,
		"NO_SUBSTITUTE": memoryNoSubstitute, "EXECUTABLE": memoryExecutable, "WRITABLE": memoryWritable,
	} {
		equal("(unsigned)KFD_IOC_ALLOC_MEM_FLAGS_"+name, flag)
	}
	only("defined KFD_IOC_QUEUE_TYPE_SDMA_BY_ENG_ID", func() {
		equal("KFD_IOC_QUEUE_TYPE_SDMA_BY_ENG_ID", queueByEngine)
		equal("AMDKFD_IOC_CREATE_QUEUE", request(createQueue, unsafe.Sizeof(create)))
		fields("struct kfd_ioctl_create_queue_args", map[string]uintptr{"sdma_engine_id": unsafe.Offsetof(create.engine)})
	})
	only("defined HSA_AMD_SDMA_ENGINE_ID_ANY", func() {
		equal("sizeof(hsa_amd_queue_create_desc_t)", unsafe.Sizeof(wanted))
		equal("HSA_AMD_QUEUE_ENGINE_SDMA", engineTypeSDMA)
		equal("HSA_AMD_QUEUE_INFO_DOORBELL_ID", queueDoorbell)
		fields("hsa_amd_queue_create_desc_t", map[string]uintptr{
			"engine_type": unsafe.Offsetof(wanted.engineType), "queue_size_bytes": unsafe.Offsetof(wanted.ringBytes),
			"priority": unsafe.Offsetof(wanted.priority), "queue": unsafe.Offsetof(wanted.queue),
			"engine.sdma.sdma_engine_id": unsafe.Offsetof(wanted.engine),
		})
	})

	// Debian leaves out this header, from which the driver's takes only integer types.
	missing := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(missing, "drm"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(missing, "drm", "drm.h"), []byte("#include <linux/types.h>\n"), 0o644))
	include := filepath.Join(root, "include")
	compile := exec.Command(compiler, "-x", "c", "-fsyntax-only", "-I", include, "-idirafter", missing, "-")
	compile.Stdin = strings.NewReader(source.String())
	output, err := compile.CombinedOutput()
	require.NoError(t, err, "%s", output)
}
