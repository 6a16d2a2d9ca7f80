package kernels

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// mostInFlight returns how many 16-byte loads a kernel starts before it waits for any.
func mostInFlight(kernel []string) (most int) {
	run := 0
	for _, instruction := range kernel {
		if strings.HasPrefix(instruction, "global_load_dwordx4") {
			run++
			most = max(most, run)
		} else if strings.Contains(instruction, "vmcnt") {
			run = 0
		}
	}
	return most
}

func TestAMDKernelsMoveRowsInWideLoads(t *testing.T) {
	for _, target := range targets[1:] {
		kernels := instructions(t, "kernels/objects/moeshmem."+target)
		delete(kernels, "moeshmem_word")
		delete(kernels, "moeshmem_prologue") // it moves no rows
		for name, kernel := range kernels {
			has := func(prefix string) bool {
				return slices.ContainsFunc(kernel, func(instruction string) bool { return strings.HasPrefix(instruction, prefix) })
			}
			assert.GreaterOrEqual(t, mostInFlight(kernel), 4, "16-byte loads in flight in %s on %s", name, target)
			assert.True(t, has("global_store_dwordx4"), "%s on %s has no 16-byte store", name, target)
			if strings.Contains(name, "dispatch") {
				assert.True(t, has("v_cvt_pk_fp8_f32"), "%s on %s converts FP8 in software", name, target)
			}
		}
	}
}

// clang can leave an unused slot for arguments that it reloads. Another order of their fields cures that.
func TestAMDKernelsUseNoScratchAndFitSharedMemory(t *testing.T) {
	const gfx942SharedBytes = 64 << 10
	header, err := os.ReadFile("include/moeshmem/amd.h")
	require.NoError(t, err)
	number := func(text, pattern string) int {
		match := regexp.MustCompile(pattern + `\s+(\d+)`).FindStringSubmatch(text)
		require.NotNil(t, match, pattern)
		value, _ := strconv.Atoi(match[1])
		return value
	}
	tileBytes := number(string(header), "kTiledWaves =") * number(string(header), "kTileStride =")
	for _, object := range strings.Fields(tool(t, "LIST_AMD_OBJECTS")) {
		kernels := strings.Split(tool(t, "READELF", "--notes", object), "- .agpr_count")[1:]
		require.NotEmpty(t, kernels, object)
		for _, notes := range kernels {
			name := regexp.MustCompile(`\.symbol:\s+(\w+)`).FindStringSubmatch(notes)[1]
			assert.Zero(t, number(notes, `\.private_segment_fixed_size:`), "scratch bytes of %s in %s", name, object)
			if name == "network_access" { // rocm.Kernel gives it neither
				assert.Zero(t, number(notes, `\.group_segment_fixed_size:`), "shared bytes of %s in %s", name, object)
				assert.NotContains(t, notes, "hidden_", "the arguments of %s in %s", name, object)
			}
			if strings.HasPrefix(name, "moeshmem_") {
				assert.LessOrEqual(t, number(notes, `\.group_segment_fixed_size:`)+tileBytes, gfx942SharedBytes, "shared bytes of %s in %s", name, object)
			}
		}
	}
}
