package build

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDescribe(t *testing.T) {
	const checksum = " (device code cbf43926)" // the standard check value of CRC-32
	for want, info := range map[string]*debug.BuildInfo{
		"v1.2.3": {Main: debug.Module{Path: module, Version: "v1.2.3"}},
		"v0.4.0": {Main: debug.Module{Path: "app", Version: "v7.0.0"}, Deps: []*debug.Module{{Path: module, Version: "v0.4.0"}}},

		"an unreleased version": {Main: debug.Module{Path: module, Version: "v0.0.0-20260101000000-0123456789ab+dirty"}},
	} {
		assert.Equal(t, want+checksum, describe(info, []byte("123456789")))
	}
}

func TestTheChecksumCoversEveryProgramOfTheLibrary(t *testing.T) {
	var all []byte
	for _, folder := range []string{"kernels", "shmem/*", "dispatch"} {
		sources, err := filepath.Glob("../../" + folder + "/src/*.cpp")
		require.NoError(t, err)
		for _, source := range sources {
			lines, err := os.ReadFile(strings.NewReplacer("/src/", "/objects/", ".cpp", ".sha256").Replace(source))
			require.NoError(t, err)
			all = append(all, lines...)
		}
	}
	require.GreaterOrEqual(t, bytes.Count(all, []byte("\n")), 9, "three programs for three GPUs")
	assert.ElementsMatch(t, strings.Split(string(all), "\n"), strings.Split(digests, "\n"))
}
