package hip

import (
	"fmt"
	"sync"

	"github.com/ebitengine/purego"

	"github.com/moeshmem/moeshmem/internal/dl"
)

// nvml is NVIDIA's management library, which also knows the GPUs that CUDA_VISIBLE_DEVICES hides.
type nvml struct {
	start, stop func() int32
	find        func(uuid string, device *uintptr) int32
	peerStatus  func(from, to uintptr, capability int32, status *int32) int32
}

// loadNVML returns nil if the library is missing, as in a container without the capability "utility".
var loadNVML = sync.OnceValue(func() *nvml {
	library, err := dl.Open("libnvidia-ml.so.1")
	if err != nil {
		return nil
	}
	n := new(nvml)
	for symbol, function := range map[string]any{
		"nvmlInit_v2": &n.start, "nvmlShutdown": &n.stop, "nvmlDeviceGetHandleByUUID": &n.find, "nvmlDeviceGetP2PStatus": &n.peerStatus,
	} {
		entry, err := purego.Dlsym(library, symbol)
		if err != nil {
			return nil
		}
		purego.RegisterFunc(function, entry)
	}
	return n
})

func (n *nvml) findByUUID(u string, device *uintptr) bool {
	return len(u) == 32 && n.find(fmt.Sprintf("GPU-%s-%s-%s-%s-%s", u[:8], u[8:12], u[12:16], u[16:20], u[20:]), device) == 0
}

// AtomicsWithHidden says, for each GPU that this process cannot see, whether d's atomics on its memory are atomic
// with its own. It takes and gives UUIDs, and leaves out the GPUs of which NVIDIA's management library knows nothing.
func (d *Device) AtomicsWithHidden(uuids []string) map[string]bool {
	const atomicsCapability, supported, unknown = 3, 0, 6
	if d.Vendor != NVIDIA || len(uuids) == 0 {
		return nil
	}
	n := loadNVML()
	if n == nil || n.start() != 0 {
		return nil
	}
	defer n.stop()
	atomics := map[string]bool{}
	for _, uuid := range uuids {
		var own, peer uintptr
		var status int32
		if n.findByUUID(d.UUID, &own) && n.findByUUID(uuid, &peer) && n.peerStatus(own, peer, atomicsCapability, &status) == 0 && status != unknown {
			atomics[uuid] = status == supported
		}
	}
	return atomics
}
