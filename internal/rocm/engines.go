package rocm

import (
	"cmp"
	"fmt"
	"slices"
)

const (
	anyEngine     = 0xFFFFFFFF
	unknownSocket = -1
)

// nearestEngine has the copy engine beside the link between two sockets of a board of 8 GPUs, as the driver has it.
var nearestEngine = [8][8]uint32{
	{0, 14, 12, 2, 4, 8, 10, 6},
	{14, 0, 2, 10, 8, 4, 6, 12},
	{10, 2, 0, 12, 14, 6, 4, 8},
	{2, 12, 10, 0, 6, 14, 8, 4},
	{4, 8, 14, 6, 0, 10, 12, 2},
	{8, 4, 6, 14, 12, 0, 2, 10},
	{10, 6, 4, 8, 12, 2, 0, 14},
	{6, 12, 8, 4, 2, 10, 14, 0},
}

// reportedLink is what sysfs says of a link.
type reportedLink struct {
	peer        uint32
	xgmi        bool
	recommended uint64 // a bit for each copy engine
	socket      int    // the peer's
}

// enginesFor lists the copy engines that can serve a kind of link. The even ones come first, since a kernel may be
// unable to ring half the queues of an odd one. Copies to the host or within the GPU have hung gfx950 on xGMI's engines.
func (t Topology) enginesFor(xgmi bool) (ids []uint32) {
	first, count := 0, t.HostEngines
	if xgmi && t.XGMIEngines > 0 {
		first, count = t.HostEngines, t.XGMIEngines
	}
	for id := range count {
		ids = append(ids, uint32(first+id))
	}
	slices.SortStableFunc(ids, func(a, b uint32) int { return cmp.Compare(a%2, b%2) })
	return ids
}

// dealEngines fills in Links, with a copy engine for each link as far as they go. The driver recommends one only on a
// whole board of unpartitioned GPUs, outside a virtual machine. Anywhere else it names them all.
func (t Topology) dealEngines(socket int, links []reportedLink) {
	const wholeGPUsEngines = 14
	choices, users := map[uint32][]uint32{}, map[uint32]int{}
	for _, link := range links {
		all := t.enginesFor(link.xgmi)
		named := slices.DeleteFunc(slices.Clone(all), func(id uint32) bool { return link.recommended>>id&1 == 0 })
		switch {
		case len(named) > 0 && len(named) < len(all):
			all = named
		case len(all) == wholeGPUsEngines && min(socket, link.socket) != unknownSocket && socket != link.socket:
			all = []uint32{nearestEngine[socket][link.socket]}
		case len(all) == 0:
			all = []uint32{anyEngine}
		}
		choices[link.peer] = all
	}
	// Links with little choice go first, so that the others can avoid their engines.
	slices.SortStableFunc(links, func(a, b reportedLink) int { return len(choices[a.peer]) - len(choices[b.peer]) })
	for _, link := range links {
		engine := slices.MinFunc(choices[link.peer], func(a, b uint32) int { return users[a] - users[b] })
		t.Links[link.peer] = Link{XGMI: link.xgmi, Engine: engine}
		users[engine]++
	}
}

// copyEngine is one copy engine or, with anyEngine, the driver's choice among those of a kind.
type copyEngine struct {
	id   uint32
	xgmi bool
}

func (e copyEngine) String() string {
	switch {
	case e.id != anyEngine:
		return fmt.Sprintf("engine %d", e.id)
	case e.xgmi:
		return "an xGMI engine of the driver's choice"
	}
	return "a host engine of the driver's choice"
}

// copyEngines lists where to try for a queue to a GPU, best first, since a copy engine may have no free queue.
// The link's own is followed by the other of its pair, which seldom serves another link.
func (t Topology) copyEngines(peer uint32, byID bool) (list []copyEngine) {
	link := t.Links[peer]
	if byID {
		ids := t.enginesFor(link.XGMI)
		distance := func(id uint32) uint32 { return min(id^link.Engine, 2) }
		slices.SortStableFunc(ids, func(a, b uint32) int { return cmp.Compare(distance(a), distance(b)) })
		for _, id := range ids {
			list = append(list, copyEngine{id: id})
		}
	}
	return append(list, copyEngine{anyEngine, link.XGMI && t.XGMIEngines > 0})
}
