package kernels

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Without a flag in kernels.mk, clang 22 drops this comparison. It does so only for GPUs, so the stand-in cannot show it.
func TestTheCompilerKeepsAGuard(t *testing.T) {
	object := filepath.Join(t.TempDir(), "guard.ptx")
	tool(t, "COMPILE_sm_90", "kernels/testdata/guard.cc", "-o", object)
	require.Regexp(t, `setp\.[lg][te]\.u64`, strings.Join(instructions(t, object)["guarded"], "\n"))
}
