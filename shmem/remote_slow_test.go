package shmem_test

import (
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/testing/probe"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// slowJob is PE 0's view of a job whose other PE is remote, and does nothing by itself.
type slowJob struct {
	member
	remote, local, word shmem.Buffer
	kernels             *probe.Kernels // nil on the CPU
	server              int
}

// slowBytes is more than a link's window and its sockets hold.
const slowBytes = 16 << 20

func withASlowRemotePE(t *testing.T, body func(j slowJob)) {
	NeedsNoCard(t)
	Each(t, Multinode, func(t *testing.T, target Target) {
		target.Config.Timeout = 5 * time.Minute
		target.RunProcesses(t, 2, func(pe *shmem.PE) {
			j := slowJob{member: member{PE: pe, t: t}, remote: Must(pe.Calloc(slowBytes))(t), local: Must(pe.Alloc(slowBytes))(t), word: Must(pe.Calloc(8))(t)}
			if pe.Device() != nil {
				j.kernels = Must(probe.Load(pe))(t)
			}
			if j.server = serverOf(j.member, 1); pe.Rank() == 0 {
				body(j)
			}
			j.ok(pe.Barrier())
		})
	})
}

// timesOut makes a call while PE 1 is frozen, and then runs meanwhile, before it wakes.
func (j slowJob) timesOut(call func() error, meanwhile func()) {
	j.t.Helper()
	defer Freeze(j.t, j.server)()
	SetTimeout(j.PE, 300*time.Millisecond)
	err := call()
	SetTimeout(j.PE, time.Minute)
	var timeout *shmem.TimeoutError
	require.ErrorAs(j.t, err, &timeout)
	require.Equal(j.t, 1, timeout.Peer)
	meanwhile()
}

// inAKernel returns once the kernel has ended. A quiet after it would hide a call that let go too late.
func (j slowJob) inAKernel(op uint32, dst, src shmem.Buffer) error {
	j.ok(j.kernels.Launch("transfer", 1, abi.ProbeArgs{
		Dst: probe.At(dst), Src: probe.At(src), Word: probe.At(j.word), Bytes: uint64(src.Len()), Op: op, Group: abi.ProbeWorkgroup, PE: 1,
	}))
	return j.Put(shmem.Buffer{}, shmem.Buffer{}, 1) // which only reads the report
}

func (j slowJob) remoteData() []byte {
	j.ok(errors.Join(j.Quiet(), j.Get(j.local, j.remote, 1)))
	return Read[byte](j.t, j.PE, j.local)
}

func TestAPutThatTimedOutReadsItsSourceNoMore(t *testing.T) {
	withASlowRemotePE(t, func(j slowJob) {
		puts := []func() error{
			func() error { return j.Put(j.remote, j.local, 1) },
			func() error { return j.PutSignal(j.remote, j.local, shmem.Signal{Word: j.word, Value: 1}, 1) },
			func() error {
				return errors.Join(j.PutOnStream(j.Stream(), j.remote, j.local, 1), j.Put(shmem.Buffer{}, shmem.Buffer{}, 1))
			},
		}
		if j.kernels != nil {
			puts = append(puts, func() error { return j.inAKernel(abi.ProbePut, j.remote, j.local) })
		}
		for i, put := range puts {
			want := Random(slowBytes, i)
			Write(j.t, j.PE, j.local, want)
			j.timesOut(put, func() { j.ok(j.Fill(j.local, 9)) })
			Same(j.t, want, j.remoteData(), "what put %d left", i)
		}
	})
}

func TestAGetThatTimedOutWritesItsDestinationNoMore(t *testing.T) {
	withASlowRemotePE(t, func(j slowJob) {
		want := Random(slowBytes)
		Write(j.t, j.PE, j.local, want)
		j.ok(errors.Join(j.Put(j.remote, j.local, 1), j.Quiet()))
		gets := []func() error{
			func() error { return j.Get(j.local, j.remote, 1) },
			func() error {
				return errors.Join(j.GetOnStream(j.Stream(), j.local, j.remote, 1), j.Put(shmem.Buffer{}, shmem.Buffer{}, 1))
			},
		}
		if j.kernels != nil {
			gets = append(gets, func() error { return j.inAKernel(abi.ProbeGet, j.local, j.remote) })
		}
		for i, get := range gets {
			j.timesOut(get, func() { j.ok(j.Fill(j.local, 9)) })
			j.ok(j.Quiet())
			Same(j.t, slices.Repeat([]byte{9}, slowBytes), Read[byte](j.t, j.PE, j.local), "the destination of get %d", i)
		}
		Same(j.t, want, j.remoteData(), "a later get")
	})
}

// Values fill the ring, and short puts its staging buffers.
func TestALinkThatWasFullWorksAgain(t *testing.T) {
	withASlowRemotePE(t, func(j slowJob) {
		for i, call := range []func(at shmem.Buffer) error{
			func(at shmem.Buffer) error { return shmem.PutValue(j.PE, at, uint64(1), 1) },
			func(at shmem.Buffer) error { return j.PutNBI(at, j.local.Slice(0, 8), 1) },
		} {
			j.timesOut(func() (err error) {
				for at := int64(0); err == nil && at < 600*8; at += 8 {
					err = call(j.remote.Slice(at, 8))
				}
				if err == nil {
					err = j.Quiet() // a GPU's calls fail here
				}
				return err
			}, func() {})
			want := Random(slowBytes, i)
			Write(j.t, j.PE, j.local, want)
			j.ok(j.Quiet())
			// These go through every slot and every buffer.
			for at := int64(0); at < 600*8; at += 8 {
				j.ok(j.PutNBI(j.remote.Slice(at, 8), j.local.Slice(at, 8), 1))
			}
			Same(j.t, want[:600*8], j.remoteData()[:600*8], "the puts after failure %d", i)
		}
	})
}

func TestNoSignalVouchesForAPutThatWasLost(t *testing.T) {
	withASlowRemotePE(t, func(j slowJob) {
		if j.kernels == nil {
			return // the CPU's put returns its own error
		}
		resume := Freeze(j.t, j.server)
		SetTimeout(j.PE, 300*time.Millisecond)
		for at := range int64(abi.StagingSlots + 1) {
			j.ok(j.PutNBI(j.remote.Slice(8*at, 8), j.local.Slice(0, 8), 1))
		}
		j.ok(j.Device().Sync(j.Stream()))
		SetTimeout(j.PE, time.Minute)
		resume()
		j.ok(j.PutSignalNBI(shmem.Buffer{}, shmem.Buffer{}, shmem.Signal{Word: j.word, Value: 1}, 1))
		require.Error(j.t, j.Quiet())
		require.Zero(j.t, Must(shmem.GetValue[uint64](j.PE, j.word, 1))(j.t))
	})
}

func TestAKernelsGetThatAMaskCutsOffFailsTheNextQuiet(t *testing.T) {
	Each(t, []Target{GPUMultinode}, func(t *testing.T, target Target) {
		target.RunProcesses(t, 2, func(pe *shmem.PE) {
			m, memory, kernels := member{PE: pe, t: t}, Must(pe.Calloc(8))(t), Must(probe.Load(pe))(t)
			get := func() {
				m.ok(kernels.Launch("transfer", 1, abi.ProbeArgs{
					Dst: probe.At(memory), Src: probe.At(memory), Bytes: 8, Op: abi.ProbeGetNBI, Group: abi.ProbeWave, PE: uint32(1 - pe.Rank()),
				}))
			}
			get()
			m.ok(pe.Barrier())
			server := serverOf(m, 1)
			if info := endpoint.Of(pe).Info(); pe.Rank() == 1 {
				require.True(t, info.Await(func() bool { return info.Excluded() != nil }))
				return
			}
			defer Freeze(t, server)()
			get()
			m.ok(errors.Join(pe.Device().Sync(pe.Stream()), pe.Mask(1)))
			require.ErrorContains(t, pe.Quiet(), "PE 1 is masked")
			m.ok(pe.Barrier())
		})
	})
}

// TCP's keepalive would end a connection in an outage, though no call waits for it.
func TestIdleLinksAreNotProbed(t *testing.T) {
	onMachines(t, 2, 2, time.Minute, func(t *testing.T, pe *shmem.PE) {
		connections := 0
		for _, path := range Must(filepath.Glob("/proc/self/fd/*"))(t) {
			fd := Must(strconv.Atoi(filepath.Base(path)))(t)
			if _, err := unix.Getpeername(fd); err != nil {
				continue
			}
			if protocol, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PROTOCOL); protocol == unix.IPPROTO_TCP {
				connections++
				require.Zero(t, Must(unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE))(t))
			}
		}
		require.GreaterOrEqual(t, connections, 4, "both ends, for control and for data")
	})
}
