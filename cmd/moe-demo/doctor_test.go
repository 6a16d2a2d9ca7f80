package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/testing/testenv"
)

func TestDoctorShowsThePathThatEachPutTook(t *testing.T) {
	testenv.Label(t, testenv.Core)
	onEachBackend(t, func(t *testing.T, backend string) {
		for flags, longPath := range map[string]string{"-sdma always": "SDMA packets to ", "-sdma off": "stores"} {
			stdout := printed(t, backend+"-doctor -pes 3 -sdma-threshold 8KiB "+flags)
			require.Regexp(t, `Under 8 KiB +From 8 KiB\n(PE \d +PE \d .* right +stores +`+longPath+`.*\n){6}\nEvery link works`, stdout)
			if strings.Contains(backend, "gpu") {
				require.Regexp(t, `^Driver +(HIP|CUDA) \d+\.\d+\n\nGPU .*\n0 .* (gfx|sm_)\d+ `, stdout)
			}
		}
	})
}

func TestDoctorGivesEachLinksFiguresInEveryMode(t *testing.T) {
	testenv.Label(t, testenv.Core)
	const measured = `copy engine +(proxy|hardware) +[\d.]+ µs( +[\d.]+ GB/s){3} +`
	onEachBackend(t, func(t *testing.T, backend string) {
		for flags, want := range map[string][2]string{
			"":          {"auto", `copy engine +(proxy +[\d.]+ µs( +[\d.]+ GB/s){3} +never|hardware .* 128 KiB) +\S.*`},
			"-sdma on":  {"on", measured + `128 KiB +128 KiB`},
			"-sdma off": {"off", `stores +none( +-){4} +never +never`},
		} {
			stdout := printed(t, backend+"-doctor -pes 2 -heap host "+flags)
			require.Regexp(t, `Under -sdma `+want[0]+`:\nFrom .* Crossover .*\n(PE \d +PE \d +`+want[1]+`\n){2}\n`, stdout)
		}
	})
}

func TestTheDemoUsesPacketsUnlessToldToUseThemOnlyWhereTheyPay(t *testing.T) {
	const line = "-backend cpu -pes 2 -tokens 64 -steps 1"
	require.Contains(t, printed(t, line), "SDMA packets from 128 KiB on\n")
	t.Setenv("MOESHMEM_SDMA", "auto")
	require.Contains(t, printed(t, line), "but dispatch and combine use stores")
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
