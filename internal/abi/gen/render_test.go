package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// The headers assert Go's offsets, so the device compiler checks the other half.
func TestCommittedHeadersMatchGo(t *testing.T) {
	headers, err := render("..")
	require.NoError(t, err)
	for i, path := range []string{"include/moeshmem/abi.h", "src/dispatch_abi.h"} {
		committed, err := os.ReadFile("../../../kernels/" + path)
		require.NoError(t, err)
		require.Equal(t, string(headers[i]), string(committed), "run make kernels")
	}
}
