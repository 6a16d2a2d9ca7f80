package rocm

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

const firstGPU = 700

func writeSysfs(t *testing.T, files map[string]string) (root string) {
	root = t.TempDir()
	for path, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, path)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(root, path), []byte(text), 0o644))
	}
	return root
}

// board is a machine whose GPUs all have xGMI links to each other.
type board struct {
	gpus, xgmiEngines int
	masks             []uint64 // that the driver recommends to the first GPU, for its peers in turn
	sockets           []int    // nil if sysfs does not show them
}

// These boards have the masks that Linux's kfd_set_recommended_sdma_engines gives them.
var (
	bareMetal      = board{8, 14, []uint64{1 << 14, 1 << 12, 1 << 2, 1 << 4, 1 << 8, 1 << 10, 1 << 6}, []int{0, 1, 2, 3, 4, 5, 6, 7}}
	virtualMachine = board{8, 14, []uint64{0xFFFC}, nil}
	oldDriver      = board{8, 14, []uint64{0}, nil}
	mi308x         = board{8, 6, []uint64{1 << 7, 1 << 6, 0xFC, 1 << 2, 1 << 4, 1 << 5, 1 << 3}, bareMetal.sockets}
	partitions     = board{8, 0, []uint64{3}, nil}
)

// topology returns that of the board's first GPU.
func (b board) topology(t *testing.T) Topology {
	files := map[string]string{nodesPath + "/0/gpu_id": "0\n"}
	for gpu := range b.gpus {
		node, bus := fmt.Sprintf("%s/%d", nodesPath, gpu+1), 0x1b+0x20*gpu
		files[node+"/gpu_id"] = fmt.Sprintln(firstGPU + gpu)
		files[node+"/properties"] = fmt.Sprintf("io_links_count %d\nlocation_id %d\ndomain 2\nnum_sdma_engines 2\n"+
			"num_sdma_xgmi_engines %d\nnum_sdma_queues_per_engine 8\n", b.gpus, bus<<8, b.xgmiEngines)
		if b.sockets != nil {
			files[fmt.Sprintf("bus/pci/devices/0002:%02x:00.0/xgmi_physical_id", bus)] = fmt.Sprintln(b.sockets[gpu])
		}
		link := "type 2\nnode_to 0\nrecommended_sdma_engine_id_mask 3\n"
		if gpu > 0 {
			link = fmt.Sprintf("type 11\nnode_to %d\nrecommended_sdma_engine_id_mask %d\n", gpu+1, b.masks[(gpu-1)%len(b.masks)])
		}
		files[fmt.Sprintf("%s/1/io_links/%d/properties", nodesPath, gpu)] = link
	}
	topology, err := readTopology(writeSysfs(t, files), firstGPU)
	require.NoError(t, err)
	return topology
}

func TestEachPeerGetsAnEvenEngineOfItsOwn(t *testing.T) {
	for name, c := range map[string]struct {
		board
		want []uint32
	}{
		"bare metal":                   {bareMetal, []uint32{14, 12, 2, 4, 8, 10, 6}},
		"a virtual machine":            {virtualMachine, []uint32{2, 4, 6, 8, 10, 12, 14}},
		"one that shows sockets":       {board{8, 14, []uint64{0xFFFC}, []int{3, 2, 1, 0, 7, 6, 5, 4}}, []uint32{10, 12, 2, 4, 8, 14, 6}},
		"one whose sockets are all 0":  {board{8, 14, []uint64{0xFFFC}, make([]int, 8)}, []uint32{2, 4, 6, 8, 10, 12, 14}},
		"a driver with no advice":      {oldDriver, []uint32{2, 4, 6, 8, 10, 12, 14}},
		"4 GPUs":                       {board{4, 14, []uint64{0xFFFC}, nil}, []uint32{2, 4, 6}},
		"pairs of engines":             {board{3, 14, []uint64{3 << 12, 3 << 4}, nil}, []uint32{12, 4}},
		"MI308X has too few":           {mi308x, []uint32{7, 6, 2, 2, 4, 5, 3}},
		"so has its virtual machine":   {board{8, 6, []uint64{0xFC}, mi308x.sockets}, []uint32{2, 4, 6, 3, 5, 7, 2}},
		"CPX has the host's two alone": {partitions, []uint32{0, 1, 0, 1, 0, 1, 0}},
	} {
		var got []uint32
		for topology, peer := c.topology(t), 1; peer < c.gpus; peer++ {
			got = append(got, topology.copyEngines(uint32(firstGPU+peer), true)[0].id)
		}
		require.Equal(t, c.want, got, name)
	}
}

func TestEachLinkGetsItsEngines(t *testing.T) {
	files := map[string]string{}
	for path, text := range map[string]string{
		"0/gpu_id": "0\n", "1/gpu_id": "", "2/gpu_id": "700\n", "3/gpu_id": "701\n", "4/gpu_id": "702\n",
		"2/properties":            "io_links_count 4\nnum_sdma_engines 2\nnum_sdma_xgmi_engines 6\nnum_sdma_queues_per_engine 8\n",
		"2/io_links/0/properties": "type 2\nnode_to 0\n",
		"2/io_links/1/properties": "type 11\nnode_to 1\nrecommended_sdma_engine_id_mask 4\n",
		"2/io_links/2/properties": "type 11\nnode_to 3\nrecommended_sdma_engine_id_mask 16\n",
		"2/io_links/3/properties": "type 2\nnode_to 4\n",
	} {
		files[nodesPath+"/"+path] = text
	}
	root := writeSysfs(t, files)
	topology, err := readTopology(root, 700)
	require.NoError(t, err)
	require.Equal(t, Topology{2, 6, 8, map[uint32]Link{701: {true, 4}, 702: {}}}, topology)

	hostEngines := []copyEngine{{id: 0}, {id: 1}, {anyEngine, false}}
	for peer, want := range map[uint32][]copyEngine{
		701: {{id: 4}, {id: 5}, {id: 2}, {id: 6}, {id: 3}, {id: 7}, {anyEngine, true}}, 702: hostEngines, 700: hostEngines, 0: hostEngines,
	} {
		require.Equal(t, want, topology.copyEngines(peer, true), "to %d", peer)
		require.Equal(t, want[len(want)-1:], topology.copyEngines(peer, false), "to %d, with an old driver", peer)
	}
	_, err = readTopology(root, 999)
	require.ErrorContains(t, err, "no GPU with the id 999")
}
