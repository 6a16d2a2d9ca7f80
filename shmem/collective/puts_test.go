package collective

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

func TestEveryCollectiveAcrossMachines(t *testing.T) {
	Label(t, Core|Slow)
	Each(t, Multinode, func(t *testing.T, target Target) {
		for _, job := range []struct{ pes, machines, every int }{{2, 2, 3}, {3, 2, 1}, {8, 3, 5}} {
			if target.Emulated() {
				job.every = 2*job.every + 1
			}
			if target.Config.Heap != shmem.HostHeap || job.pes == 3 {
				target.Split(job.machines).Run(t, job.pes, runTrials(t, target, job.every))
			}
		}
	})
}

// This is short enough for an emulated GPU.
func TestOneCaseOfEachCollectiveAcrossMachines(t *testing.T) {
	Label(t, Tiny)
	Each(t, []Target{GPUMultinode}, func(t *testing.T, target Target) {
		target.Config.HeapBytes = 1 << 20
		target.Run(t, 3, func(pe *shmem.PE) {
			r := newRig(t, pe, Config{ScratchBytes: 32 << 10, Workgroups: 1}, 4<<10)
			for i, k := range kinds {
				r.try(trial{signature: signature{kind: k}, count: 40, inHeap: i%2 == 0})
			}
			require.NoError(t, r.Close())
		})
	})
}

// The second machine's PEs are not numbered from 0.
func TestATeamOnOneMachineOfSeveralKeepsItsAlgorithms(t *testing.T) {
	Each(t, []Target{CPUMultinode, GPUMultinode, GPUAlways.Split(2)}, func(t *testing.T, target Target) {
		target.Config.SDMAThreshold = shortestShare
		target.Run(t, 4, func(pe *shmem.PE) {
			config := small
			config.Team = pe.Machines()[pe.Rank()/2]
			r, used := newRig(t, pe, config, 16<<10), map[string]bool{}
			for i, k := range kinds {
				for way, count := range []int{9, 1600, 1600} {
					r.try(trial{signature: signature{kind: k}, count: count, inHeap: way == 2, seed: i + pe.Rank()/2})
					used[r.Algorithm()] = true
				}
			}
			require.True(t, used["flat"] && used["tree"] && used["staged"] && used["sdma"] == target.Packets, used)
			require.NoError(t, r.Close())
		})
	})
}

// Six PEs on three machines. Each case gives the payloads that PE 0 sends to each other machine.
func TestWhatCrossesTheNetwork(t *testing.T) {
	const count = 6 * 1024
	eachJob(t, []Target{CPU.Split(3), GPU.Split(3)}, 6, func(t *testing.T, pe *shmem.PE) {
		config := Config{FlatBytes: 1024, ScratchBytes: 1 << 20, Workgroups: 2, LowPrecision: true, LowPrecisionBytes: 100 << 10}
		r := newRig(t, pe, config, 120<<10)
		for _, c := range []struct {
			signature
			count    int
			name     string
			payloads []uint64
		}{
			{signature{kind: allReduce}, 256, "puts", []uint64{1024}},
			{signature{kind: allReduce}, count, "tree-puts", []uint64{4096, 4096, 4096}},
			{signature{kind: allReduce, algorithm: lowPrecision}, 5 * count, "tree-fp8", []uint64{5280, 5280, 5280}},
			{signature{kind: allGather}, 1024, "puts", []uint64{4096}},
			{signature{kind: allToAll}, 1024, "puts", []uint64{4096, 4096}},
			{signature{kind: broadcast}, count, "tree-puts", []uint64{4096, 4096, 4096}},
			{signature{kind: broadcast, root: 5}, count, "tree-puts", []uint64{0, 0, 4096}},
		} {
			before := Must(pe.Traffic())(t)
			r.try(trial{signature: c.signature, count: c.count})
			require.Equal(t, c.name, r.Algorithm())
			after, want := Must(pe.Traffic())(t), [2]uint64{}
			for _, payload := range c.payloads {
				want[0], want[1] = want[0]+1, want[1]+abi.MessageHeaderBytes+payload
			}
			for first := 2; pe.Rank() == 0 && first < 6; first += 2 {
				var got [2]uint64
				for peer := first; peer < first+2; peer++ {
					got[0], got[1] = got[0]+after[peer].Packets-before[peer].Packets, got[1]+after[peer].PacketBytes-before[peer].PacketBytes
				}
				require.Equal(t, want, got, "the messages and bytes of %v", c.kind)
			}
		}
		require.NoError(t, r.Close())
	})
}

func (r *rig) mailWord(field uintptr, index int) shmem.Buffer {
	return r.shared.Slice(int64(field)+8*int64(index), 8)
}

// awaitAbort is for a late member, which could otherwise finish a short call before the abort has reached it.
func (r *rig) awaitAbort() {
	if r.multinode() {
		Must(r.pe.WaitUntil(r.mailWord(unsafe.Offsetof(abi.PutsMail{}.Abort), 0), shmem.NotEqual, 0))(r.t)
	}
}

// PEs 0 and 1 share a machine, and PE 1 takes in PE 3's shared messages. Only PE 0 calls, and
// finds its mail as if the others had stopped in mid-call.
func TestATimeoutNamesTheMemberThatIsMissing(t *testing.T) {
	Each(t, []Target{CPUMultinode, GPUMultinode}, func(t *testing.T, target Target) {
		target.Config.Timeout = time.Second
		target.Run(t, 4, func(pe *shmem.PE) {
			cases := []struct {
				arrived, waiting []int
				failed           int
			}{
				{arrived: []int{1, 2}, waiting: []int{1}, failed: 3},
				{arrived: []int{1, 2}, failed: 1},
				{arrived: []int{1}, waiting: []int{1, 2}, failed: 3},
			}
			var rigs []*rig
			for range cases {
				rigs = append(rigs, newRig(t, pe, small, 0))
			}
			for i := 0; pe.Rank() == 0 && i < len(cases); i++ {
				r, c := rigs[i], cases[i]
				for _, rank := range c.arrived {
					Write(t, pe, r.mailWord(unsafe.Offsetof(abi.PutsMail{}.Flags), abi.MaxPEs+rank), []uint64{3})
				}
				for _, rank := range c.waiting {
					Write(t, pe, r.mailWord(unsafe.Offsetof(abi.PutsMail{}.Waiting), rank), []uint64{1})
				}
				require.ErrorContains(t, r.outcome(r.Barrier(r.stream)), fmt.Sprintf("PE 0 waited 1s for PE %d to", c.failed))
			}
		})
	})
}

func TestEachMachineHasOneGatewayWhereItsMembersLook(t *testing.T) {
	machines := []control.Machine{{First: 0, Count: 64}, {First: 64, Count: 1}, {First: 65, Count: 63}, {First: 128, Count: 64}, {First: 192, Count: 7}, {First: 199, Count: 57}}
	for _, team := range []shmem.Team{{Stride: 1, Size: 256}, {Start: 3, Stride: 9, Size: 28}} {
		var all []routes
		for rank := range team.Size {
			all = append(all, newRoutes(team, team.PE(rank), machines))
		}
		for from, sender := range all {
			for to, reader := range all {
				together := slices.ContainsFunc(machines, func(m control.Machine) bool { return m.Has(team.PE(from)) && m.Has(team.PE(to)) })
				if sender.isNear(to) != together || sender.isGateway(to) != (!together && reader.gatewayOf(from) == to) || !reader.isNear(reader.gatewayOf(from)) {
					t.Fatalf("the route from rank %d to rank %d of %+v", from, to, team)
				}
			}
		}
	}
	require.Equal(t, "Broadcast(1099511627775 Byte, root 255)", describe(signature{broadcast, Byte, Sum, 255, puts}.word()<<abi.HeaderBits|1<<abi.BufferBits-1))
}

// MOESHMEM_TEST_MEMBERS widens it, up to 256, which takes minutes.
func TestAWideTeam(t *testing.T) {
	Label(t, Large)
	members := Must(strconv.Atoi(cmp.Or(os.Getenv("MOESHMEM_TEST_MEMBERS"), "9")))(t)
	Each(t, []Target{CPU.Split(4), GPU.Split(4)}, func(t *testing.T, target Target) {
		target.Config.HeapBytes, target.Config.Timeout = 4<<20, time.Duration(members)*3*time.Second
		run, last := target.Run, members-1
		if members > 100 {
			run = target.RunProcesses // one would run out of files for its connections
		}
		run(t, members, func(pe *shmem.PE) {
			r := newRig(t, pe, Config{FlatBytes: 1024, ScratchBytes: int64(members) * leastScratch, Workgroups: 1}, 8<<10)
			for _, k := range kinds {
				tr := trial{signature: signature{kind: k}, count: 3}
				if chunks(k, members) == 1 {
					tr.count = 2000
				}
				if k.hasRoot() {
					tr.root = last
				}
				r.try(tr)
			}
			err := r.outcome(r.Broadcast(r.stream, r.heap.Slice(0, 4), Byte, last-r.Rank()/last))
			require.ErrorContains(t, err, fmt.Sprintf("PE %d called Broadcast(4 Byte, root %d)", last, last-1))
		})
	})
}
