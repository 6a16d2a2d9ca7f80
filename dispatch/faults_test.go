package dispatch_test

import (
	"cmp"
	"math"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// The low half of 2^32+1 is a logical expert that exists.
func TestIDOutOfRangeUnderAPlacement(t *testing.T) {
	Label(t, Tiny)
	onPair(t, small, func(_ *testing.T, r *rig) {
		placement := dispatch.Placement{Replicas: place(r, []int32{0, 5, 1, 6, 2, -1}), Experts: 3, Width: 2}
		for _, id := range []int64{3, -2, 1<<32 + 1} {
			r.wideIDs = id > math.MaxInt32
			s := r.step(1, anyExpert(3), 20, 20)
			s.inputs[1].ids[2*7+1] = id
			tokens := r.load(s, 0)
			tokens.Placement = placement
			_, err := r.Dispatch(r.stream, tokens)
			r.requireFailure(r.settle(err), 1, &dispatch.IDError{PE: 1, Token: 7, ID: id, Experts: 3})
			r.round(r.step(2, nil, 9, 20))
		}
	})
}

// PE 1's process exits with no Close. RunProcesses requires the survivors' Close to return, and without an error.
func TestAPEThatExitsIsNamedAndCloseReturns(t *testing.T) {
	Label(t, Slow)
	const lost = 1
	for _, when := range []string{"before dispatch", "between send and receive"} {
		t.Run(when, func(t *testing.T) {
			Each(t, []Target{CPU, GPUHost, CPUMultinode}, func(t *testing.T, target Target) {
				target = impatient(target)
				target.Config.Timeout *= 2
				target.RunProcesses(t, 3, func(pe *shmem.PE) {
					exitAt := func(now string) {
						if now == when && pe.Rank() == lost {
							require.NoError(t, pe.Quiet())
							os.Exit(0)
						}
					}
					r := newRig(t, target, pe, small)
					r.round(r.step(1, nil, 24, 24, 24))
					tokens := r.load(r.step(2, nil, 24, 24, 24), 0)
					exitAt("before dispatch")
					b := Must(r.DispatchSend(r.stream, tokens))(t)
					exitAt("between send and receive")
					r.requireLost(r.settle(cmp.Or(r.DispatchReceive(r.stream, b), r.Combine(r.stream, b, r.lanes[0].out))), lost)
					r.ok(r.Close())
					r.ok(pe.Mask(lost))
				})
			})
		})
	}
}
