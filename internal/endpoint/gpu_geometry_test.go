package endpoint

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/abi"
)

func TestWorkgroupsFitTheLeastSharedMemoryOfTheJob(t *testing.T) {
	const hopper, sm120, amd = 232448, 101376, 0
	whole := abi.Geometry{WaveSize: 32, TileBytes: 8432, Threads: 768, SharedBytes: 202752}
	fit := func(limits ...int) (abi.Geometry, error) {
		var peers []Peer
		for _, limit := range limits {
			peers = append(peers, Peer{PeerID: PeerID{SharedBytes: limit}})
		}
		return fitGeometry(whole, peers)
	}
	got, err := fit(hopper, amd)
	require.NoError(t, err)
	require.Equal(t, whole, got)
	got, err = fit(hopper, sm120, hopper)
	require.NoError(t, err)
	require.Equal(t, abi.Geometry{WaveSize: 32, TileBytes: 8432, Threads: 256, SharedBytes: 67584}, got)
	_, err = fit(hopper, 48<<10)
	require.ErrorContains(t, err, "PE 1 gives a workgroup 49152 bytes of shared memory, and the kernels need 63488")
}
