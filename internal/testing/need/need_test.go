package need

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// A recorder keeps how a test would have ended, so that a skip cannot hide a failure of these tests.
type recorder struct {
	testing.TB
	ends []string
}

func (r *recorder) Skipf(string, ...any)  { r.ends = append(r.ends, "skip") }
func (r *recorder) FailNow()              { r.ends = append(r.ends, "fail") }
func (r *recorder) Errorf(string, ...any) {}

func TestOnlyAMissingThingThatIsNotRequiredSkips(t *testing.T) {
	absent := errors.New("not installed")
	for _, c := range []struct {
		required string
		err      error
		want     string
	}{
		{"gpu", nil, "pass"},
		{"", fmt.Errorf("hip: %w", absent), "skip"},
		{"ucx,two-gpus", absent, "skip"},
		{"ucx,gpu", absent, "fail"},
		{"", errors.New("broken"), "fail"},
		{"gpus", nil, "fail"},
	} {
		t.Setenv("MOESHMEM_TEST_REQUIRE", c.required)
		r := &recorder{TB: t}
		Loaded(r, GPU, c.err, absent)
		require.Equal(t, c.want, append(r.ends, "pass")[0], "%+v", c)
	}
}

func TestSharedDataLiesBesideTheModuleUnlessNamed(t *testing.T) {
	root, r := t.TempDir(), &recorder{TB: t}
	require.NoError(t, os.MkdirAll(root+"/shared/data", 0o755))
	require.NoError(t, os.MkdirAll(root+"/module/a/b", 0o755))
	require.NoError(t, os.WriteFile(root+"/module/go.mod", nil, 0o644))
	t.Chdir(root + "/module/a/b")
	t.Setenv("MOESHMEM_TEST_REQUIRE", "")
	t.Setenv("MOESHMEM_SHARED_DATA", "")
	require.Equal(t, root+"/shared/data/traces", SharedData(r, "traces"))
	require.Empty(t, r.ends)
	t.Setenv("MOESHMEM_SHARED_DATA", filepath.Join(root, "absent"))
	SharedData(r, "traces")
	require.Equal(t, "skip", r.ends[0])
}
