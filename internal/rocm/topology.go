package rocm

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
)

const (
	nodesPath = "/devices/virtual/kfd/kfd/topology/nodes" // in sysfs
	xgmiLink  = 11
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
	// Engine is the copy engine that its queues should have.
	Engine uint32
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
func readTopology(sysfs string, gpu uint32) (Topology, error) {
	var ids []uint32
	root, own := sysfs+nodesPath, ""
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
	var links []reportedLink
	for i := range node["io_links_count"] {
		text, err := readFile(fmt.Sprintf("%s/io_links/%d/properties", own, i))
		link := parseProperties(text)
		if to := link["node_to"]; err == nil && to < uint64(len(ids)) && ids[to] != 0 {
			links = append(links, reportedLink{
				peer: ids[to], xgmi: link["type"] == xgmiLink, recommended: link["recommended_sdma_engine_id_mask"],
				socket: readSocket(sysfs, fmt.Sprintf("%s/%d", root, to)),
			})
		}
	}
	t.dealEngines(readSocket(sysfs, own), links)
	return t, nil
}

// readSocket returns the place of a node's GPU on its xGMI board, or unknownSocket.
func readSocket(sysfs, node string) int {
	text, _ := readFile(node + "/properties")
	properties := parseProperties(text)
	at := properties["location_id"]
	text, _ = readFile(fmt.Sprintf("%s/bus/pci/devices/%04x:%02x:%02x.%d/xgmi_physical_id", sysfs, properties["domain"], at>>8, at>>3&31, at&7))
	socket, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || socket < 0 || socket >= len(nearestEngine) {
		return unknownSocket
	}
	return socket
}
