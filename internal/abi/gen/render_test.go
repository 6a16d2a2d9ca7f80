package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// The headers assert Go's offsets, so the device compiler checks the other half.
func TestCommittedHeadersMatchGo(t *testing.T) {
	headers, err := render("../../..")
	require.NoError(t, err)
	require.Len(t, headers, len(sources))
	for path, header := range headers {
		committed, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, string(header), string(committed), "run make kernels")
	}
}
