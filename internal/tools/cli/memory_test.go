package cli

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// fakeRoot makes the files of a machine with 8 GiB available.
func fakeRoot(t *testing.T, files map[string]string) string {
	root := t.TempDir()
	files["proc/meminfo"] = "MemTotal: 16777216 kB\nMemFree: 1024 kB\nMemAvailable: 8388608 kB\n"
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o600))
	}
	require.NoError(t, os.Symlink("7", filepath.Join(root, "proc/self")))
	return root
}

func TestRoomsAreTheMachinesAndEveryGroupsAbove(t *testing.T) {
	const v2 = "30 20 0:26 / /cg rw - cgroup2 cgroup2 rw\n"
	machine := headroom{8 << 30, "on this machine"}
	for name, c := range map[string]struct {
		files map[string]string
		want  []headroom
	}{
		"no groups": {map[string]string{}, nil},
		"version 2": {map[string]string{
			"proc/7/cgroup": "0::/job/step\n", "proc/7/mountinfo": v2,
			"cg/job/step/memory.max": "max\n", "cg/job/step/memory.high": "900\n", "cg/job/step/memory.current": "950\n",
			"cg/job/memory.max": "1000\n", "cg/job/memory.current": "950\n",
			"cg/job/memory.stat": "anon 600\nfile 350\nshmem 50\nactive_file 100\ninactive_file 200\n",
		}, []headroom{{0, "under the limit in /cg/job/step/memory.high"}, {350, "under the limit in /cg/job/memory.max"}}},
		"a container that sees only its own group": {map[string]string{
			"proc/7/cgroup": "0::/\n", "proc/7/mountinfo": v2, "cg/memory.max": "1000\n", "cg/memory.current": "1\n",
		}, []headroom{{999, "under the limit in /cg/memory.max"}}},
		"version 1, mounted from below its root": {map[string]string{
			"proc/7/cgroup": "5:cpu:/other\n4:memory:/docker/c/inner\n0::/\n",
			"proc/7/mountinfo": "31 20 0:27 /docker/c /cg/cpu rw - cgroup cgroup rw,cpu\n" +
				"32 20 0:28 /docker/c /cg/memory rw - cgroup cgroup rw,memory\n33 20 0:28 /docker/d /elsewhere rw - cgroup cgroup rw,memory\n",
			"elsewhere/memory.limit_in_bytes": "5\n", "cg/memory/memory.limit_in_bytes": "1000\n", "cg/memory/memory.usage_in_bytes": "700\n",
			"cg/memory/memory.stat": "inactive_file 1\ntotal_inactive_file 200\n",
		}, []headroom{{500, "under the limit in /cg/memory/memory.limit_in_bytes"}}},
	} {
		require.Equal(t, append([]headroom{machine}, c.want...), hostHeadrooms(fakeRoot(t, c.files)), name)
	}
	require.Empty(t, hostHeadrooms(t.TempDir()))
}

func TestARefusalHasBothFiguresAndTheLargestNeedsCure(t *testing.T) {
	h := FindHost(Config{Config: shmem.Config{PEs: 4, Backend: shmem.CPU, SDMA: shmem.SDMAOff}})
	small, large := Need{Advice: "wait"}, Need{Reserved: dispatch.Footprint{Heap: 1 << 40}, Advice: "lower -sizes"}
	large.Malloc(1 << 30)
	large.Alloc(1 << 30)
	require.NoError(t, h.check([]headroom{{9 << 30, "here"}}, []Need{small, large}), "untouched memory is free on the CPU")
	err := h.check([]headroom{{9 << 30, "here"}, {7 << 30, "there"}}, []Need{small, large})
	require.EqualError(t, err, "this run needs about 8 GiB of memory, and 7 GiB is free there: lower -sizes")
	require.Equal(t, 2, ExitCode(err))
}

func TestOnlyThisHostsPEsCount(t *testing.T) {
	for name, value := range map[string]string{
		"RANK": "5", "WORLD_SIZE": "12", "LOCAL_RANK": "1", "LOCAL_WORLD_SIZE": "4", "MASTER_ADDR": "localhost", "MASTER_PORT": "1",
	} {
		t.Setenv(name, value)
	}
	h := FindHost(Config{Config: shmem.Config{PEs: 12, Backend: shmem.CPU}})
	n := Need{FirstPE: 1 << 40}
	n.Alloc(1 << 30)
	require.InEpsilon(t, 4<<30, h.hostBytes(n), 0.05)
	require.Equal(t, 3, h.machines)
}

func TestAGPUHoldsAllThatIsReserved(t *testing.T) {
	testenv.NeedGPUs(t)
	t.Setenv("MOESHMEM_DEVICES", "0")
	config, need := Config{Config: shmem.Config{PEs: 2, Backend: shmem.GPU}}, []Need{{Reserved: dispatch.Footprint{Heap: 1 << 40}}}
	headrooms := []headroom{{1 << 30, "here"}}
	require.Regexp(t, `needs about 2 TiB of memory, and \S+ GiB is free on GPU 0`, FindHost(config).check(headrooms, need))
	require.NoError(t, FindHost(config).check(headrooms, []Need{{Reserved: dispatch.Footprint{Heap: 1 << 20}}}))
	config.Heap = shmem.HostHeap
	require.ErrorContains(t, FindHost(config).check(headrooms, need), "needs about 2 TiB of memory, and 1 GiB is free here")
}

func TestInterruptiblyDoesNotWaitForItsWork(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, err := Interruptibly(ctx, func() (int, error) {
		cancel()
		<-t.Context().Done()
		return 1, nil
	})
	require.ErrorIs(t, err, context.Canceled)
}
