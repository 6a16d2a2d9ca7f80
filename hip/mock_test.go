package hip

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/require"
)

// mockHIP returns a driver of some release whose calls succeed and do nothing, unless they are among those given.
// Its GPUs are partitions of one.
func mockHIP(r release, calls map[call]any) *driver {
	d := &driver{vendor: amd, entries: make([]uintptr, len(symbols))}
	succeed := purego.NewCallback(func() int32 { return 0 })
	for c := range d.entries {
		d.entries[c] = succeed
	}
	d.entries[callVersion] = purego.NewCallback(func(version *int32) int32 {
		*version = int32(r.major*10_000_000 + r.minor*100_000 + 42131)
		return 0
	})
	d.entries[callDevicePCIAddress] = purego.NewCallback(func(text *byte, bytes, ordinal int32) int32 {
		copy(unsafe.Slice(text, bytes), fmt.Sprintf("0000:1b:00.%d\x00", ordinal))
		return 0
	})
	for c, function := range calls {
		d.entries[c] = purego.NewCallback(function)
	}
	return d
}

func mockDevice(t *testing.T, r release, calls map[call]any) *Device {
	d, err := mockHIP(r, calls).describe(0)
	require.NoError(t, err)
	return d
}

func TestPartitionsOfOneGPUAreDifferentGPUs(t *testing.T) {
	first := mockDevice(t, release{7, 0}, nil)
	second, err := first.driver.describe(1)
	require.NoError(t, err)
	require.NotEqual(t, first.UUID, second.UUID)
}

func TestVirtualGPUsOfTwoHostsAreDifferentGPUs(t *testing.T) {
	defer func(path string) { bootID = path }(bootID)
	first := mockDevice(t, release{7, 0}, nil)
	require.Equal(t, first.UUID, mockDevice(t, release{7, 0}, nil).UUID)
	bootID = filepath.Join(t.TempDir(), "boot_id")
	require.NoError(t, os.WriteFile(bootID, []byte("0a1b2c3d-0000-4000-8000-000000000000\n"), 0o600))
	require.NotEqual(t, first.UUID, mockDevice(t, release{7, 0}, nil).UUID)
}

func TestAModulesImageLivesUntilItIsUnloaded(t *testing.T) {
	var collected atomic.Bool
	d := mockDevice(t, release{7, 0}, map[call]any{callLoadModule: func(_ *uintptr, image *byte) int32 {
		runtime.AddCleanup(image, collected.Store, true)
		return 0
	}})
	isCollected := func() bool { runtime.GC(); return collected.Load() }
	module, err := d.Load(make([]byte, 4096))
	require.NoError(t, err)
	require.Never(t, isCollected, 100*time.Millisecond, 10*time.Millisecond)
	require.NoError(t, module.Close())
	require.Eventually(t, isCollected, time.Minute, time.Millisecond)
}

func TestAnUrgentStreamHasAHighPriorityOnAMD(t *testing.T) {
	var got []int32
	d := mockDevice(t, release{7, 0}, map[call]any{callNewUrgentStream: func(_ *Stream, flags, priority int32) int32 {
		got = []int32{flags, priority}
		return 0
	}})
	_, err := d.NewUrgentStream()
	require.NoError(t, err)
	require.Equal(t, []int32{1, -1}, got)
}

func TestAFailureOfIPCNamesItsMode(t *testing.T) {
	t.Setenv(ipcModeVariable, "1")
	invalid := func() int32 { return 1 }
	d := mockDevice(t, release{7, 2}, map[call]any{callExport: invalid, callImport: invalid})
	_, exportErr := d.Export(1)
	_, importErr := d.Import(Handle{})
	require.Regexp(t, `hipIpcGetMemHandle.*HSA_ENABLE_IPC_MODE_LEGACY is "1": try`, exportErr)
	require.Regexp(t, `hipIpcOpenMemHandle.*HSA_ENABLE_IPC_MODE_LEGACY is "1": try`, importErr)
}

func TestAnImportThatHangsHoldsUpNothing(t *testing.T) {
	defer func(timeout time.Duration) { importTimeout = timeout }(importTimeout)
	importTimeout = 100 * time.Millisecond
	entered, resume, closed := make(chan struct{}), make(chan struct{}), make(chan Ptr, 1)
	d := mockDevice(t, release{7, 1}, map[call]any{
		callImport:      func(p *Ptr) int32 { close(entered); <-resume; *p = 0xA000; return 0 },
		callFree:        func() int32 { <-resume; return 0 },
		callCloseImport: func(p Ptr) int32 { closed <- p; return 0 },
	})
	_, err := d.Import(Handle{})
	require.Regexp(t, `hipIpcOpenMemHandle has not returned in 100ms; HSA_ENABLE_IPC_MODE_LEGACY is`, err)
	<-entered
	require.ErrorContains(t, d.Free(1), "has not returned")
	close(resume)
	require.EqualValues(t, 0xA000, <-closed, "a late import is given back")
	require.NoError(t, d.Free(1))
}

func TestEachKnownFaultOfIPCIsNamed(t *testing.T) {
	for _, c := range []struct {
		release
		mode           string
		bytes          int64
		warns, refuses bool
		described      string
	}{
		{release{7, 1}, "0", 2 << 30, false, true, "=0; in dma-buf mode (0), a heap of 2 GiB or more hangs HIP 7.1"},
		{release{7, 1}, "0", 2<<30 - 1, false, false, "hangs"},
		{release{7, 1}, "", 3 << 30, true, false, "is not set; in dma-buf mode"},
		{release{6, 4}, "", 3 << 30, false, false, "is not set"},
		{release{7, 1}, "1", 3 << 30, false, false, "=1, which needs AMD's own amdgpu driver"},
		{release{7, 2}, "0", 3 << 30, false, false, "never free a closed job's heap"},
	} {
		t.Setenv(ipcModeVariable, c.mode)
		d := mockDevice(t, c.release, nil)
		warning, err := d.CheckExport(c.bytes)
		require.Equal(t, []bool{c.warns, c.refuses}, []bool{warning != "", err != nil}, c)
		if c.warns || c.refuses {
			require.Contains(t, fmt.Sprint(warning, err), "set HSA_ENABLE_IPC_MODE_LEGACY=1")
		}
		require.Contains(t, d.IPCMode(), c.described)
	}
}
