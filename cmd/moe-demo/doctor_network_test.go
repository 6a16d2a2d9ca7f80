package main

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/internal/testing/need"
	"github.com/moeshmem/moeshmem/internal/ucx"
)

func TestDoctorCoversTheNetwork(t *testing.T) {
	version, err := ucx.Version()
	need.Loaded(t, need.UCX, err, ucx.ErrNotInstalled)
	const line = "-backend cpu -doctor -sdma off"
	t.Setenv("UCX_NET_DEVICES", "lo")
	t.Setenv("UCX_TLS", "posix")
	require.Regexp(t, `\nNetwork +UCX `+version+`.*\nRDMA (?s:.*)But UCX_TLS=posix leaves no network`, printed(t, line))
	t.Setenv("MOESHMEM_UCX_LIBRARY", "/none/libucp.so.0")
	require.Regexp(t, `\nNetwork +none: .*needs UCX.*install`, printed(t, line))
}

func TestDoctorSaysWhatWouldSlowAnRDMANetwork(t *testing.T) {
	good := network{version: "1.18.0", kind: ucx.CUDA, rdmaPorts: []string{"mlx5_0:1", "mlx5_1:1"}, lockLimit: unix.RLIM_INFINITY}
	require.Equal(t, "Network   UCX 1.18.0, with CUDA\nRDMA      mlx5_0:1 mlx5_1:1\n", good.describe())
	good.kind = ucx.ROCm
	require.Contains(t, good.describe(), "UCX 1.18.0, with ROCm\n")
	bad := good
	bad.version, bad.noGPUMemory, bad.lockLimit = "1.13.1", errors.New("it has no CUDA"), 8<<20
	require.Regexp(t, `1.13.1\n.*\nBut .*host memory, as it has no CUDA.*\nBut .*1.19 or later.*\nBut .*8 MiB.*ulimit -l`, bad.describe())
}
