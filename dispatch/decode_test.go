package dispatch_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// engineShape is an exchange as inference engines make it. A full batch has over 512 KiB of rows.
var engineShape = dispatch.Config{
	Hidden: 8320, Experts: 7, TopK: 3, MaxTokens: 64, Layout: dispatch.Masked, Rows: dispatch.FP8, ColumnMajor: true, Sources: true,
}

func roomy(target Target) Target {
	target.Config.HeapBytes = 128 << 20
	return target
}

// PEs send one after another, so the first cannot have its peers' counts and the last has them all.
func TestASendGoesStraightToExpertsOnlyIfTheCountsAreThere(t *testing.T) {
	Each(t, []Target{CPUStores, GPU}, func(t *testing.T, target Target) {
		roomy(target).Run(t, 3, func(pe *shmem.PE) {
			for _, scales := range []dispatch.ScaleFormat{dispatch.Float32Scales, dispatch.UE8M0Scales} {
				c := engineShape
				c.Scales = scales
				eachOf(expertLayouts, t, target, pe, c, func(r *rig) {
					r.round(r.step(0, nil, 1, 1, 1))
					s := r.step(1, nil, 40, 30, 35)
					var b dispatch.Batch
					for turn := range pe.Size() {
						if turn == r.me {
							b = Must(r.DispatchSend(r.stream, r.load(s, 0)))(t)
							r.ok(r.Wait(r.stream))
							require.Equal(t, turn < 2, Must(r.Buffered(0))(t))
						}
						r.meet()
					}
					r.ok(r.DispatchReceive(r.stream, b))
					r.checkReceived(s, b)
					r.writeResults(s, b)
					r.combine(s, b, 0, true)
				})
			}
		})
	})
}

// PE 1's results are in its lane. The others' are free again as soon as the send has ended.
func TestTheCallersMaskedResultsGoOnceAndBypassTheLane(t *testing.T) {
	Each(t, []Target{CPU, CPUStores, GPU, GPUHost}, func(t *testing.T, target Target) {
		roomy(target).Run(t, 3, func(pe *shmem.PE) {
			r := newRig(t, target, pe, engineShape)
			for seed, counts := range [][]int{{64, 2, 30}, {0, 1, 3}} {
				s := r.step(seed, nil, counts...)
				b := r.receive(s, 0, true)
				inLane := b.Results
				if r.me != 1 {
					r.ok(pe.Fill(inLane, 0xA5))
					b.Results = place(r, r.results(s, b.Capacity))
				}
				r.ok(r.CombineSend(r.stream, b))
				if r.ok(r.Wait(r.stream)); r.me != 1 {
					r.ok(pe.Fill(b.Results, 0xFF))
					Same(t, Read[byte](t, pe, r.poisoned(int(inLane.Len()))), Read[byte](t, pe, inLane), "the lane's results")
				}
				r.meet()
				r.ok(r.CombineReceive(r.stream, b, r.lanes[0].out))
				r.checkOutput(s, 0)
			}
			r.close()
		})
	})
}

// Where few workgroups may wait, a long call waits in a launch of its own. PEs choose alone.
func TestCallsThatWaitApartMeetThoseThatDoNot(t *testing.T) {
	Each(t, []Target{GPU, GPUAlways}, func(t *testing.T, target Target) {
		roomy(target).Run(t, 3, func(pe *shmem.PE) {
			eachOf(allLayouts, t, target, pe, engineShape, func(r *rig) {
				r.SetWorkgroups(1, 3)
				for seed, counts := range [][]int{{64, 2, 64}, {0, 64, 9}, {64, 64, 1}} {
					s := r.step(seed, nil, counts...)
					b := r.receive(s, 0, (seed+r.me)%2 == 0)
					if seed == 2 {
						b.Results = place(r, r.results(s, b.Capacity))
					}
					r.combine(s, b, 0, seed == 1)
				}
				// With no combine, the rows of PE 1 are its own until it sends again.
				first, second := r.step(3, nil, 64, 64, 64), r.step(4, nil, 64, 9, 64)
				b := Must(r.Dispatch(r.stream, r.load(first, 0)))(t)
				time.Sleep(time.Duration(r.me%2) * 100 * time.Millisecond)
				r.checkReceived(first, b)
				r.round(second)
			})
		})
	})
}

func TestALaunchThatOnlyWaitsNamesAMissingPE(t *testing.T) {
	Each(t, []Target{GPU}, func(t *testing.T, target Target) {
		target.NeedsAClock(t)
		target.Config.Timeout = 2 * time.Second
		gaveUp := make(chan struct{}, 1)
		roomy(target).Run(t, 2, func(pe *shmem.PE) {
			for _, missesCombine := range []bool{false, true} {
				r := newRig(t, target, pe, engineShape)
				r.SetWorkgroups(1, 3)
				s := r.step(1, nil, 64, 1)
				b, err := r.round(s), error(nil)
				if missesCombine {
					b = r.receive(s, 0, false)
				}
				if r.me == 0 {
					if missesCombine {
						err = r.Combine(r.stream, b, r.lanes[0].out)
					} else {
						_, err = r.Dispatch(r.stream, r.load(s, 0))
					}
					var timeout *shmem.TimeoutError
					require.ErrorAs(t, r.settle(err), &timeout)
					require.Equal(t, 1, timeout.Peer)
					require.Equal(t, missesCombine, Read[uint16](t, pe, r.lanes[0].out)[0] == nanBF16)
					gaveUp <- struct{}{}
				} else {
					select {
					case <-gaveUp:
					case <-time.After(time.Minute):
					}
				}
			}
		})
	})
}
