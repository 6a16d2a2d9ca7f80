// Package need is the only place that skips a test. A skip names the Thing that is missing, and is a
// failure if MOESHMEM_TEST_REQUIRE lists that thing, as in MOESHMEM_TEST_REQUIRE=gpu,ucx.
//
// It is apart from testenv because the tests of packages that testenv imports need it too.
package need

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Thing is something that a machine may lack.
type Thing string

var remedies = map[Thing]string{}

func thing(name Thing, remedy string) Thing {
	remedies[name] = remedy
	return name
}

// The things that tests need.
var (
	GPU         = thing("gpu", "install a GPU's driver, or run make test-hostgpu")
	TwoGPUs     = thing("two-gpus", "use a machine with several GPUs")
	AMD         = thing("amd", "use an AMD GPU")
	NVIDIA      = thing("nvidia", "use an NVIDIA GPU")
	CopyBatches = thing("copy-batches", "install a driver for CUDA 12.8")
	NVML        = thing("nvml", "install libnvidia-ml.so.1, or give the container the capability utility")
	StandIn     = thing("stand-in", "run make test-hostgpu")
	Card        = thing("card", "install Debian's libucx0, and run make test-hostgpu")
	NoCard      = thing("no-card", "run without the stand-in RDMA card, whose puts need nothing of a stopped peer")
	Clock       = thing("clock", "use a real GPU, as rocjitsu's clock counts its own readings")
	SharedGPU   = thing("shared-gpu", "give rocjitsu --daemon, so that processes can share GPU memory")
	ROCm        = thing("rocm", "run make check-kernels, or set ROCM_PATH")
	NoROCm      = thing("no-rocm", "use a machine without ROCm")
	Clang       = thing("clang", "install clang-22 and llvm-22, and run make check-kernels")
	UCX         = thing("ucx", "install Debian's libucx0")
	UCXHeaders  = thing("ucx-headers", "install a C compiler and Debian's libucx-dev")
	MPI         = thing("mpi", "install Open MPI")
	Torch       = thing("torch", "install PyTorch")
	Go          = thing("go", "put the go command on PATH")
	HugePages   = thing("2mib-pages", "use a kernel whose huge pages are 2 MiB")
	NoRace      = thing("no-race", "leave out -race, which takes memory of its own")
	DefaultSeed = thing("default-seed", "leave out -short and rapid's flags")
	Data        = thing("shared-data", "set MOESHMEM_SHARED_DATA to the folder of public traces and configurations")
)

// That skips the test unless the thing is available.
func That(t testing.TB, what Thing, available bool) {
	t.Helper()
	required := strings.FieldsFunc(os.Getenv("MOESHMEM_TEST_REQUIRE"), func(r rune) bool { return r == ',' })
	for _, name := range required {
		require.Contains(t, remedies, Thing(name), "MOESHMEM_TEST_REQUIRE has an unknown name")
	}
	if !available {
		require.False(t, slices.Contains(required, string(what)), "%s is required but missing: %s", what, remedies[what])
		t.Skipf("not available: %s (%s)", what, remedies[what])
	}
}

// Loaded takes the error from loading a library. It skips the test if that is notInstalled, and fails it otherwise.
func Loaded(t testing.TB, what Thing, err, notInstalled error) {
	t.Helper()
	That(t, what, !errors.Is(err, notInstalled))
	require.NoError(t, err, "%s is installed but does not work", what)
}

// Program skips the test unless a program is on PATH.
func Program(t testing.TB, what Thing, name string) {
	t.Helper()
	_, err := exec.LookPath(name)
	Loaded(t, what, err, exec.ErrNotFound)
}

// Selected skips a test that testenv's selection leaves out.
func Selected(t testing.TB, selected bool) {
	t.Helper()
	if !selected {
		t.Skip("not selected")
	}
}

// SharedData returns a path in $MOESHMEM_SHARED_DATA, or else in ../shared/data beside the module's root.
// Few machines have that folder, so it must never hold a test's only case.
func SharedData(t testing.TB, elem ...string) string {
	t.Helper()
	root, err := os.Getwd()
	require.NoError(t, err)
	for ; root != "/"; root = filepath.Dir(root) {
		if _, err := os.Stat(filepath.Join(root, "go.mod")); err == nil {
			break
		}
	}
	folder := cmp.Or(os.Getenv("MOESHMEM_SHARED_DATA"), filepath.Join(root, "..", "shared", "data"))
	_, err = os.Stat(folder)
	Loaded(t, Data, err, fs.ErrNotExist)
	return filepath.Join(folder, filepath.Join(elem...))
}
