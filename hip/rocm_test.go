package hip

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/dl"
	"github.com/moeshmem/moeshmem/internal/rocm"
	"github.com/moeshmem/moeshmem/internal/testing/need"
)

func TestEverySymbolResolvesInROCm(t *testing.T) {
	_, name, err := rocm.OpenHIP()
	need.Loaded(t, need.ROCm, err, os.ErrNotExist)
	need.That(t, need.ROCm, !strings.HasSuffix(name, ".so.5")) // ROCm 5 is too old
	d, err := amd.resolve()
	require.NoError(t, err)
	for _, c := range virtualCalls {
		require.NotZero(t, d.entries[c], symbols[c][AMD])
	}
	var version int32
	require.NoError(t, d.call(callVersion, uintptr(unsafe.Pointer(&version))))
	require.GreaterOrEqual(t, version, int32(60_000_000))

	_, err = amd.open()
	if _, statErr := os.Stat("/dev/kfd"); statErr != nil && !strings.Contains(os.Getenv("LD_PRELOAD"), "rocjitsu") {
		require.ErrorContains(t, err, "there is no /dev/kfd: load the amdgpu driver")
	}
}

// conda-forge's ROCm has no HIP headers, so these are the figures of hip_runtime_api.h.
func TestPropertiesHaveHIPsLayout(t *testing.T) {
	var p properties
	require.Equal(t, []uintptr{1472, 1160}, []uintptr{unsafe.Sizeof(p), unsafe.Offsetof(p.arch)})
}

func TestEachMissingPieceHasItsAdvice(t *testing.T) {
	absent, old := *cuda, *amd
	absent.load = func() (uintptr, string, error) { return 0, "", os.ErrNotExist }
	old.load = func() (uintptr, string, error) {
		library, err := dl.Open("libc.so.6")
		return library, "libamdhip64.so.5", err
	}
	for _, c := range []struct {
		only Vendor
		says string
	}{
		{"", "libamdhip64.so.5 lacks hipInit: install ROCm 6 or later"},
		{NVIDIA, "no driver is installed"},
		{"intel", `MOESHMEM_VENDOR is "intel": use amd or nvidia`},
	} {
		_, err := findDevices(c.only, &absent, &old)
		require.ErrorIs(t, err, ErrNoGPU)
		require.Equal(t, c.only == NVIDIA, errors.Is(err, ErrNoDriver), err)
		require.ErrorContains(t, err, c.says)
	}
}

func TestABrokenROCmIsNotTakenForNone(t *testing.T) {
	_, _, err := rocm.OpenHIP()
	need.That(t, need.NoROCm, err != nil)
	root := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(root, "lib"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(root, "lib", "libamdhip64.so.7"), []byte("cut short"), 0o644))
	t.Setenv("ROCM_PATH", root)
	_, err = findDevices(AMD, amd)
	require.ErrorContains(t, err, "libamdhip64.so.7 cannot be loaded")
}

func TestOnlyGfx942HasFNUZ(t *testing.T) {
	require.Equal(t, []FP8Format{FNUZ, OCP, OCP, OCP},
		[]FP8Format{(&Device{Arch: "gfx942"}).FP8(), (&Device{Arch: "gfx950"}).FP8(), (&Device{Arch: "sm_90"}).FP8(), (*Device)(nil).FP8()})
}
