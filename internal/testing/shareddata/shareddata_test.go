package shareddata

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// skipRecorder keeps a skip from hiding a failure of the test itself.
type skipRecorder struct {
	testing.TB
	reason string
}

func (r *skipRecorder) Skipf(format string, args ...any) { r.reason = fmt.Sprintf(format, args...) }

func TestPath(t *testing.T) {
	root := t.TempDir()
	traces := filepath.Join(root, "shared", "data", "traces")
	deep := filepath.Join(root, "module", "a", "b")
	require.NoError(t, os.MkdirAll(traces, 0o755))
	require.NoError(t, os.MkdirAll(deep, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(root, "module", "go.mod"), nil, 0o644))
	t.Chdir(deep)
	recorder := &skipRecorder{TB: t}

	t.Setenv(folderVariable, "")
	require.Equal(t, traces, Path(recorder, "traces"))
	t.Setenv(folderVariable, root)
	require.Equal(t, deep, Path(recorder, "module", "a", "b"))
	require.Empty(t, recorder.reason)

	Path(recorder, "absent.csv")
	require.Contains(t, recorder.reason, filepath.Join(root, "absent.csv"))
}
