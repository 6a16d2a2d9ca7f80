package job

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// FreeKeptHeaps frees those that no peer maps, and returns how many are left.
func FreeKeptHeaps(t *testing.T) int {
	assert.NoError(t, freeKeptHeaps())
	return len(keptHeaps.all)
}
