package ucx

import (
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheUsersTransportsAreMadeUsable(t *testing.T) {
	for _, c := range []struct {
		users   string
		hasRDMA bool
		want    string
		addsTCP bool
	}{
		{"", true, "^sm,cuda_ipc", false},
		{"all", true, "^sm,cuda_ipc", false},
		{"^gdr_copy", true, "^gdr_copy,sm,cuda_ipc", false},
		{"^tcp", true, "^tcp,sm,cuda_ipc", false},
		{"^tcp", false, "^sm,cuda_ipc", true},
		{"^tcp,ib", true, "^ib,sm,cuda_ipc", true},
		{"rc_x,sm,cuda", true, "rc_x,cuda_copy", false},
		{"rc,rocm,rocm_ipc", true, "rc,rocm_copy", false},
		{"rc,cuda_copy", false, "rc,cuda_copy,tcp", true},
		{"cuda_ipc,cuda_copy,tcp", false, "cuda_copy,tcp", false},
		{"cuda_ipc,posix", true, "tcp", true},
	} {
		list, addedTCP := transports(c.users, c.hasRDMA, CUDA)
		require.Equal(t, []any{c.want, c.addsTCP}, []any{list, addedTCP}, "%+v", c)
	}
}

func TestROCmsTransportWithinAHostIsLeftOut(t *testing.T) {
	list, _ := transports("all", true, ROCm)
	require.Equal(t, "^sm,rocm_ipc", list)
}

func TestTheJobsDeviceAndTheActiveRDMAPortsAreUsed(t *testing.T) {
	class := t.TempDir()
	for port, state := range map[string]string{"mlx5_0/ports/1": "4: ACTIVE\n", "mlx5_1/ports/1": "1: DOWN\n", "mlx5_1/ports/2": "4: ACTIVE\n"} {
		require.NoError(t, os.MkdirAll(filepath.Join(class, port), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(class, port, "state"), []byte(state), 0o600))
	}
	t.Setenv("UCX_NET_DEVICES", "mine")
	options := Options{ListenAt: netip.MustParseAddr("127.0.0.1")}
	settings, _ := options.settings(activePorts(class))
	require.NotContains(t, settings, "NET_DEVICES")
	require.NoError(t, os.Unsetenv("UCX_NET_DEVICES"))
	settings, _ = options.settings(activePorts(class))
	require.Equal(t, "lo,mlx5_0:1,mlx5_1:2", settings["NET_DEVICES"])
}
