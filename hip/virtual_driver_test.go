package hip

import (
	"errors"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/dl"
)

// These are the figures of both cuda.h and hip_runtime_api.h.
func TestVirtualMemoryHasTheVendorsLayout(t *testing.T) {
	var p memoryProperties
	var a accessDescription
	require.Equal(t, []uintptr{32, 4, 8, 25, 4, 12, 8}, []uintptr{
		unsafe.Sizeof(p), unsafe.Offsetof(p.handle), unsafe.Offsetof(p.location), unsafe.Offsetof(p.direct),
		unsafe.Offsetof(p.location.ordinal), unsafe.Sizeof(a), unsafe.Offsetof(a.flags),
	})
}

func TestVirtualMemoryFollowsHIPsRelease(t *testing.T) {
	for release, want := range map[[2]int]virtualTraits{
		{6, 4}:  {kind: kindPinned, fileByAddress: true},
		{7, 0}:  {kind: kindPinned, fileByAddress: true},
		{7, 1}:  {kind: kindPinned},
		{7, 2}:  {kind: kindUncached},
		{7, 14}: {kind: kindUncached, coherent: true},
		{8, 0}:  {kind: kindUncached, coherent: true},
	} {
		want.supported = true
		require.Equal(t, want, virtualTraitsOfHIP(release[0], release[1]), release)
	}
}

func TestADriverWithoutVirtualMemoryLoads(t *testing.T) {
	// The C library stands for a driver whose other calls are all optional.
	old := *cuda
	old.load = func() (uintptr, string, error) {
		library, err := dl.Open("libc.so.6")
		return library, "libcuda.so.1", err
	}
	old.optional = map[call]string{}
	for c := range virtualCalls[0] {
		old.optional[c] = "absent"
	}
	loaded, err := old.resolve()
	require.NoError(t, err)
	_, err = (&Device{Vendor: NVIDIA, Driver: "CUDA 12.0", driver: loaded}).Reserve(1)
	require.ErrorIs(t, err, errors.ErrUnsupported)
	require.ErrorContains(t, err, "CUDA 12.0 lacks cuMemGetAllocationGranularity: install a later driver")
}
