package dispatch_test

import (
	"cmp"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

func TestAPEWhoseEngineDiesIsNamedAndMasked(t *testing.T) {
	Label(t, Slow)
	const lost = 1
	counts := []int{30, 30, 19}
	Each(t, []Target{GPUProxy}, func(t *testing.T, target Target) {
		target = impatient(target)
		target.Config.Timeout *= 2
		target.RunProcesses(t, 3, func(pe *shmem.PE) {
			r := newRig(t, target, pe, maskableShape)
			r.round(r.step(1, nil, counts...))
			if r.ok(pe.Barrier()); r.me == lost {
				r.ok(syscall.Kill(ProxyPID(t), syscall.SIGKILL))
			}
			tokens := r.load(r.step(2, nil, counts...), 0)
			r.ok(pe.Barrier())
			b, err := r.Dispatch(r.stream, tokens)
			err = r.settle(cmp.Or(err, r.Combine(r.stream, b, r.lanes[0].out)))
			if r.me == lost {
				require.Error(t, err)
				require.ErrorIs(t, pe.Quiet(), shmem.ErrMasked, "the others go on while it waits for its queue")
				return
			}
			r.requireLost(err, lost)
			r.survive(lost, counts)
		})
	})
}
