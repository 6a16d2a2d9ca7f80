package collective

import (
	"cmp"
	"errors"
	"slices"
	"unsafe"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/kernels"
	"github.com/moeshmem/moeshmem/shmem"
)

// loadTransfers loads the kernels of src/transfers.cpp.
func (g *gpuRunner) loadTransfers() error {
	image, err := kernels.ObjectIn(compiled, "transfers", g.gpu.Device.Arch)
	if err != nil {
		return err
	}
	module, err := g.life.Load(image)
	if err != nil {
		return err
	}
	g.channels, err = g.life.Own(g.gpu.Alloc(2 * int64(g.Size()) * int64(unsafe.Sizeof(abi.ChannelState{}))))
	transfers, noTransfers := module.Kernel("collective_transfers", g.threads, 0)
	packets, noPackets := module.Kernel("collective_packets", g.threads, 0)
	g.transfers, g.packets = hip.NewCall[abi.TransfersArgs](transfers), hip.NewCall[abi.PacketsArgs](packets)
	push, noPush := module.Kernel("collective_push_staged", g.threads, 0)
	g.pushStaged = hip.NewCall[abi.DirectArgs](push)
	team := g.config.Team
	*g.transfers.Args = abi.TransfersArgs{
		States: g.channels.Device, Mail: uint64(g.mail + g.layout.pairs), Inboxes: uint64(g.mail + g.layout.inboxes),
		InboxBytes: uint32(g.layout.inboxBytes), Rank: uint32(g.rank), FaultSink: g.reports.FaultSink, Context: g.gpu.Context,
		Team: abi.Team{Start: uint32(team.Start), Stride: uint32(team.Stride), Size: uint32(team.Size)},
	}
	return errors.Join(err, noTransfers, noPackets, noPush)
}

// transfer launches one kernel, or several for a long group. Every member cuts such a group along the same order of all
// transfers, so the earliest that is left is always running on both its ends.
func (g *gpuRunner) transfer(stream shmem.Stream, of *group) error {
	g.turn.Lock()
	defer g.turn.Unlock()
	rest := of.transfers
	order := func(a, b transfer) int {
		diagonal := func(t transfer) int { return (g.rank + int(t.Peer)) % g.Size() }
		sender := func(t transfer) int { return [...]int{g.rank, int(t.Peer)}[bit(t.receives())] }
		return cmp.Or(a.turn-b.turn, diagonal(a)-diagonal(b), sender(a)-sender(b))
	}
	if len(rest) > abi.MaxLaunchTransfers {
		slices.SortFunc(rest, order)
	}
	for len(rest) > 0 {
		count := min(len(rest), abi.MaxLaunchTransfers)
		if count < len(rest) && order(rest[count-1], rest[count]) == 0 {
			count-- // these are the two ends of a transfer to oneself
		}
		slices.SortFunc(rest[:count], inChannelOrder)
		if err := g.launchTransfers(stream, rest[:count]); err != nil {
			of.transfers = rest // the others have taken their turns
			return err
		}
		rest = rest[count:]
	}
	return nil
}

func (g *gpuRunner) launchTransfers(stream shmem.Stream, transfers []transfer) error {
	args, workgroups := g.transfers.Args, 1
	g.launches++
	args.Ticket, args.Channels, args.Context.Needs = g.launches<<abi.TicketShift+1, 0, 0
	for i := range transfers {
		t := &transfers[i]
		if i == 0 || t.channel() != transfers[i-1].channel() {
			args.Starts[args.Channels], args.Channels = uint8(i), args.Channels+1
		}
		if pe := g.config.Team.PE(int(t.Peer)); g.info.Near(pe) {
			args.Context.Needs |= 1 << (pe - g.info.Home.First)
		}
		stripes := g.stripes(t)
		t.Buffer, t.Stripes, workgroups = uint64(t.buffer.DevicePtr()), uint8(stripes), max(workgroups, stripes)
		args.Transfers[i] = t.Transfer
	}
	args.Starts[args.Channels] = uint8(len(transfers))
	return g.transfers.LaunchEarly(stream, workgroups, g.threads)
}

// stripes returns the most workgroups that this end gives a transfer. Packets need only one.
func (g *gpuRunner) stripes(t *transfer) int {
	if t.Packets != 0 || t.Absent != 0 || !g.isNear(int(t.Peer)) {
		return 1
	}
	return min(g.workgroupsFor(t.buffer.Len(), 2*abi.StripeUnit), int(g.layout.inboxBytes/(2*abi.StripeUnit)))
}

func (g *gpuRunner) launchPackets(stream shmem.Stream, call *call) error {
	args, capacity := g.packets.Args, g.packetSlotBytes()
	g.fillRounds(&args.Staged.Rounds, call, capacity, 0)
	args.Staged.Rounds.SlotBytes = uint32(capacity)
	copy(args.Staged.Sends[:], call.staged.sends)
	copy(args.Staged.Receives[:], call.staged.receives)
	// NVIDIA's proxy waits for a time slice to copy within one GPU.
	hardware := g.link((g.rank+1)%g.Size()).Queue == endpoint.HardwareQueue
	args.Collects = bit(hardware || g.info.HostHeap)
	return g.packets.LaunchEarly(stream, 1, g.threads)
}
