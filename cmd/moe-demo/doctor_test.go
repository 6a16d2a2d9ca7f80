package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDoctorShowsThePathThatEachPutTook(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend string) {
		for flags, longPath := range map[string]string{"-sdma always": "SDMA packets to ", "-sdma off": "stores"} {
			stdout, stderr, code := demo(t, backend+"-doctor -pes 3 -sdma-threshold 8KiB "+flags)
			require.Zero(t, code, stderr)
			require.Regexp(t, `Under 8 KiB +From 8 KiB\n(PE \d +PE \d .* right +stores +`+longPath+`.*\n){6}\nEvery link works`, stdout)
			if strings.Contains(backend, "gpu") {
				require.Regexp(t, `^Driver +(HIP|CUDA) \d+\.\d+\n\nGPU .*\n0 .* (gfx|sm_)\d+ `, stdout)
			}
		}
	})
}

func TestDoctorSaysWhyThereIsNoGPU(t *testing.T) {
	t.Setenv("MOESHMEM_VENDOR", "none")
	for flags, want := range map[string]int{"": 0, "-backend gpu": 1} {
		stdout, _, code := demo(t, "-doctor "+flags)
		require.Contains(t, stdout, `GPUs      none: MOESHMEM_VENDOR is "none"`)
		require.Equal(t, want, code, flags)
	}
	_, stderr, code := demo(t, "-doctor -procs")
	require.Equal(t, 2, code, stderr)
}
