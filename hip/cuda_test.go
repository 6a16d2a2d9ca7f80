package hip

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/testing/need"
)

func TestNVIDIAsDriverAndNVMLDescribeOneGPU(t *testing.T) {
	devices, err := Devices()
	need.That(t, need.NVIDIA, err == nil && devices[0].Vendor == NVIDIA)
	d := devices[0]
	if d.Arch == "sm_90" {
		require.Equal(t, 227<<10, d.SharedBytes)
	}
	n := loadNVML()
	need.That(t, need.NVML, n != nil)
	require.Zero(t, n.start())
	defer n.stop()
	var handle uintptr
	require.True(t, n.findByUUID(d.UUID, &handle))
	require.Empty(t, d.AtomicsWithHidden([]string{strings.Repeat("0", 32), "short"}))
	for _, peer := range devices[1:] {
		_, atomics, err := d.Reaches(peer)
		require.NoError(t, err)
		require.Equal(t, map[string]bool{peer.UUID: atomics}, d.AtomicsWithHidden([]string{peer.UUID}))
	}
}
