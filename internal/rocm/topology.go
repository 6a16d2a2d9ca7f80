package rocm

import (
	"errors"
	"fmt"
	"math/bits"
	"os"
	"strconv"
	"strings"
)

const (
	topologyPath = "/sys/devices/virtual/kfd/kfd/topology/nodes"
	xgmiLink     = 11
	anyEngine    = 0xFFFFFFFF
)

// Topology is what the driver says of one GPU.
type Topology struct {
	// The driver numbers the copy engines for the host first, and then those for xGMI links.
	HostEngines, XGMIEngines, QueuesPerEngine int
	// Links are by the ID of the GPU at the other end.
	Links map[uint32]Link
}

// Link leads to another GPU.
type Link struct {
	XGMI bool
	// Recommended has a bit for each copy engine that the driver recommends.
	Recommended uint64
}

func parseProperties(text string) map[string]uint64 {
	properties := map[string]uint64{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		properties[name], _ = strconv.ParseUint(value, 10, 64)
	}
	return properties
}

// readTopology finds a GPU by its ID, since ROCr's node numbers leave out what a container hides.
func readTopology(root string, gpu uint32) (Topology, error) {
	var ids []uint32
	own := ""
	for {
		node := fmt.Sprintf("%s/%d", root, len(ids))
		text, err := readFile(node + "/gpu_id")
		if errors.Is(err, os.ErrNotExist) {
			break
		}
		id, _ := strconv.ParseUint(strings.TrimSpace(text), 10, 32) // 0 for a CPU, or a hidden GPU
		if ids = append(ids, uint32(id)); uint32(id) == gpu {
			own = node
		}
	}
	if own == "" {
		return Topology{}, fmt.Errorf("%s has no GPU with the id %d: mount /sys", root, gpu)
	}
	text, err := readFile(own + "/properties")
	if err != nil {
		return Topology{}, err
	}
	node := parseProperties(text)
	t := Topology{
		HostEngines: int(node["num_sdma_engines"]), XGMIEngines: int(node["num_sdma_xgmi_engines"]),
		QueuesPerEngine: int(node["num_sdma_queues_per_engine"]), Links: map[uint32]Link{},
	}
	for i := range node["io_links_count"] {
		text, err := readFile(fmt.Sprintf("%s/io_links/%d/properties", own, i))
		link := parseProperties(text)
		if to := link["node_to"]; err == nil && to < uint64(len(ids)) && ids[to] != 0 {
			t.Links[ids[to]] = Link{XGMI: link["type"] == xgmiLink, Recommended: link["recommended_sdma_engine_id_mask"]}
		}
	}
	return t, nil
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

// copyEngines lists where to try for a queue to a GPU, best first, since a copy engine may have no free queue. Copies
// to the host or within the GPU use only the host's copy engines, as they have hung gfx950 on others.
func (t Topology) copyEngines(peer uint32, byID bool) (list []copyEngine) {
	link := t.Links[peer]
	xgmi, wanted := link.XGMI && t.XGMIEngines > 0, link.Recommended
	if !xgmi && wanted == 0 {
		wanted = 1<<t.HostEngines - 1
	}
	for ; byID && wanted != 0; wanted &= wanted - 1 {
		list = append(list, copyEngine{id: uint32(bits.TrailingZeros64(wanted))})
	}
	return append(list, copyEngine{anyEngine, xgmi})
}
