package job

import (
	"fmt"
	"slices"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/endpoint"
)

// A launcher may show each process only its own GPU. The others are then hidden from the driver's calls, by a variable
// such as CUDA_VISIBLE_DEVICES, which still lets their heaps be mapped, or by a cgroup, which does not.

func isHidden(uuid string) bool { return uuid != "" && deviceByUUID(uuid) == nil }

// accessFrom is accessByUUID, with what lower layers know of the links from device to the machine's hidden GPUs.
func (s *starter) accessFrom(device *hip.Device) func(from, to string) (access, error) {
	var hidden []endpoint.Peer
	if home := s.pes[0].Home; !s.HostHeap {
		hidden = slices.DeleteFunc(slices.Clone(s.peers[home.First:][:home.Count]), func(p endpoint.Peer) bool { return !isHidden(p.GPU) })
	}
	atomics := atomicsWith(device, hidden)
	return func(from, to string) (access, error) {
		switch has, known := atomics[to]; {
		case !known:
			return accessByUUID(from, to)
		case has:
			return fullAccess, nil
		}
		return accessWithoutAtomics, nil
	}
}

// atomicsWith says, by UUID, whether the links to hidden GPUs have atomics. It leaves out those that it cannot tell.
func atomicsWith(device *hip.Device, hidden []endpoint.Peer) map[string]bool {
	if len(hidden) == 0 {
		return nil
	}
	if device.Vendor != hip.AMD {
		var uuids []string
		for _, peer := range hidden {
			uuids = append(uuids, peer.GPU)
		}
		return device.AtomicsWithHidden(uuids)
	}
	atomics := map[string]bool{}
	if gpu, err := endpoint.Hardware(device); err == nil {
		for _, peer := range hidden {
			if gpu.Links[peer.DriverID].XGMI { // xGMI always has them
				atomics[peer.GPU] = true
			}
		}
	}
	return atomics
}

// mappingError explains why a PE's heap could not be mapped.
func (s *starter) mappingError(pe int, err error) error {
	if !s.HostHeap && isHidden(s.peers[pe].GPU) {
		err = fmt.Errorf("%w; this process cannot see that PE's GPU, so if a cgroup or a container hides it, give every rank all of "+
			"the machine's GPUs, as with srun --gpus-per-node and not --gpus-per-task, or put the heap in host memory with Config.Heap", err)
	}
	return fmt.Errorf("shmem: mapping the heap of PE %d: %w", pe, err)
}
