package endpoint

import (
	"fmt"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// fitGeometry takes waves from the workgroups until their tiles fit the GPU with the least shared memory, such as
// sm_120. All PEs take the same, since the members of a collective divide it by their threads.
func fitGeometry(g abi.Geometry, peers []Peer) (abi.Geometry, error) {
	// The first is what Hopper has beside the tiles, so every kernel's own variables fit in it.
	const variablesBytes, leastThreads = 29 << 10, 2 * abi.MaxNearPEs
	tileStride := g.SharedBytes / (g.Threads / g.WaveSize)
	for pe, peer := range peers {
		for peer.SharedBytes != 0 && int(g.SharedBytes)+variablesBytes > peer.SharedBytes {
			if g.Threads <= leastThreads {
				return g, fmt.Errorf("shmem: the GPU of PE %d gives a workgroup %d bytes of shared memory, and the kernels need %d: "+
					"choose another with Config.Devices, or use the CPU back end", pe, peer.SharedBytes, g.SharedBytes+variablesBytes)
			}
			g.Threads, g.SharedBytes = g.Threads-g.WaveSize, g.SharedBytes-tileStride
		}
	}
	return g, nil
}
