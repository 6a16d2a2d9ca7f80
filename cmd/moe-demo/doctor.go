package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/size"
	"github.com/moeshmem/moeshmem/internal/tools/cli"
	"github.com/moeshmem/moeshmem/internal/tools/peutil"
	"github.com/moeshmem/moeshmem/internal/ucx"
	"github.com/moeshmem/moeshmem/kernels"
	"github.com/moeshmem/moeshmem/shmem"
)

// allHeapsBytes bounds what the doctor takes for measuring, as many PEs may share one device.
const allHeapsBytes = 256 << 20

// runDoctor says what this machine has, measures every link, and tries a short and a long put on it.
func runDoctor(ctx context.Context, o *options) error {
	if o.Procs || o.JSON || cli.Launched() {
		return cli.Usagef("-doctor is one process and prints text: run it without -procs, -json or a launcher")
	}
	setup, err := o.Resolve()
	if err != nil {
		return err
	}
	config := setup.Config.Config
	devices, err := hip.Devices()
	if err != nil {
		fmt.Printf("GPUs      none: %s\n", strings.TrimPrefix(err.Error(), hip.ErrNoGPU.Error()+": "))
	} else {
		writeTable(os.Stdout, 0, describeGPUs(devices))
	}
	if !o.Given("pes") {
		config.PEs = 2
		if chosen := os.Getenv("MOESHMEM_DEVICES"); chosen != "" {
			config.PEs = strings.Count(chosen, ",") + 1
		} else if config.Backend != shmem.CPU && len(devices) > 1 {
			config.PEs = min(len(devices), shmem.MaxPEs)
		}
	}
	config.HeapBytes = max(2*config.SDMAThreshold, min(endpoint.MeasuredBytes, allHeapsBytes/int64(config.PEs)))
	// A put and its check each hold a copy.
	need := cli.Need{EachPE: 2 * config.SDMAThreshold, Advice: "lower -sdma-threshold or -pes"}
	need.Malloc(config.HeapBytes)
	need.Alloc(config.SDMAThreshold)
	if err := cli.FindHost(cli.Config{Config: config}).Check(need); err != nil {
		return err
	}

	var why, whyNoQueues string
	warnings := make([][]string, config.PEs)
	links, figures, failures := make([][]string, config.PEs), make([][]string, config.PEs), make([]error, config.PEs)
	if err := shmem.Run(ctx, config, func(pe *shmem.PE) (err error) {
		if pe.Rank() == 0 {
			_, why = pe.Backend()
			whyNoQueues = endpoint.Of(pe).Info().Process.WhyNoQueues
		}
		if figures[pe.Rank()], warnings[pe.Rank()], err = measureLinks(pe); err != nil {
			return err
		}
		links[pe.Rank()], failures[pe.Rank()], err = tryLinks(pe, config.SDMAThreshold)
		return err
	}); err != nil {
		return err
	}
	fmt.Printf("\nBack end  %s\n\n", why)
	fmt.Printf("Under -sdma %s:\n", config.SDMA)
	heading := "From\tTo\tPath\tQueue\tLatency\tPackets\tStores\tPacking\tCrossover\tFor collectives"
	writeTable(os.Stdout, 0, append([]string{heading}, slices.Concat(figures...)...))
	fmt.Println()
	heading = fmt.Sprintf("From\tTo\tLink\tAtomics\tData\tUnder %s\tFrom %[1]s", size.Format(config.SDMAThreshold))
	writeTable(os.Stdout, 0, append([]string{heading}, slices.Concat(links...)...))
	if whyNoQueues != "" {
		failures = append(failures, fmt.Errorf("there are no SDMA queues, so long puts use stores: %s", whyNoQueues))
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	fmt.Println("\nEvery link works.")
	for _, warning := range slices.Concat(warnings...) {
		fmt.Println(warning)
	}
	kind := ucx.Host
	if config.Backend != shmem.CPU && len(devices) > 0 {
		kind = endpoint.MemoryKinds[devices[0].Vendor]
	}
	fmt.Print("\n", findNetwork(kind).describe())
	return nil
}

func describeGPUs(devices []*hip.Device) []string {
	rows := []string{"Driver    " + devices[0].Driver, "", "GPU\tName\tArchitecture\tUnits\tFP8\tCopy engines"}
	var advice []string
	for _, d := range devices {
		engines := "through a proxy process"
		if d.Exclusive {
			engines = "none, in exclusive-process mode without MPS"
		}
		if d.Vendor == hip.AMD {
			if gpu, err := endpoint.Hardware(d); err != nil {
				engines = "unknown: " + err.Error()
			} else {
				engines = fmt.Sprintf("%d for the host and %d for xGMI, with %d queues each", gpu.HostEngines, gpu.XGMIEngines, gpu.QueuesPerEngine)
				advice = append(advice, warnOfSharedEngines(d.Ordinal, gpu.Topology)...)
			}
		}
		rows = append(rows, fmt.Sprintf("%d\t%s\t%s\t%d\t%s\t%s", d.Ordinal, d.Name, d.Arch, d.Units, d.FP8(), engines))
		if _, err := kernels.Object(d.Arch); err != nil {
			advice = append(advice, fmt.Sprintf("GPU %d: %v", d.Ordinal, err))
		}
	}
	if mode := devices[0].IPCMode(); mode != "" {
		advice = append(advice, "", "IPC       "+mode)
	}
	return append(rows, advice...)
}

// peersOf returns the other PEs, from the next on, or the PE itself if it is alone.
func peersOf(pe *shmem.PE) (peers []int) {
	for step := min(1, pe.Size()-1); step < pe.Size(); step++ {
		peers = append(peers, (pe.Rank()+step)%pe.Size())
	}
	return peers
}

// tryLinks puts to each other PE in turn, and reads back what arrived there.
func tryLinks(pe *shmem.PE, threshold int64) (rows []string, wrong, err error) {
	arena := peutil.Arena{PE: pe}
	src, dst := arena.Alloc(threshold), arena.Malloc(threshold)
	if arena.Err != nil {
		return nil, nil, arena.Err
	}
	random := rand.NewChaCha8([32]byte{byte(pe.Rank())})
	for _, peer := range peersOf(pe) {
		verdict := "right"
		var paths []string
		for _, length := range []int64{min(4096, threshold-1), threshold} {
			sent := make([]byte, length)
			_, _ = random.Read(sent)
			arrived, packets, err := putAndReadBack(pe, dst.Slice(0, length), src.Slice(0, length), sent, peer)
			if err != nil {
				return nil, nil, err
			}
			if !bytes.Equal(sent, arrived) {
				verdict, wrong = "WRONG", fmt.Errorf("a put of %d bytes from PE %d to PE %d delivered wrong data: "+
					"try -sdma off, and check the GPUs with their vendor's diagnostics", length, pe.Rank(), peer)
			}
			paths = append(paths, describePath(pe, peer, packets))
		}
		rows = append(rows, fmt.Sprintf("PE %d\tPE %d\t%s\t%s\t%s", pe.Rank(), peer, describeLink(pe, peer), verdict, strings.Join(paths, "\t")))
	}
	return rows, wrong, nil
}

func putAndReadBack(pe *shmem.PE, dst, src shmem.Buffer, sent []byte, peer int) (arrived []byte, packets bool, err error) {
	before, err := pe.Traffic()
	if err = cmp.Or(err, pe.Copy(src, shmem.HostBuffer(sent)), pe.Put(dst, src, peer), pe.Barrier()); err != nil {
		return nil, false, err
	}
	after, trafficErr := pe.Traffic()
	theirs, err := pe.Ptr(dst, peer)
	if err = cmp.Or(err, trafficErr); err != nil {
		return nil, false, err
	}
	arrived, err = peutil.Download[byte](pe, theirs)
	return arrived, after[peer].Packets > before[peer].Packets, cmp.Or(err, pe.Barrier())
}

// describeLink returns the columns Link and Atomics.
func describeLink(pe *shmem.PE, peer int) string {
	info := endpoint.Of(pe).Info()
	link, atomics := "host memory", "yes"
	if info.Links[peer].Atomics == endpoint.NoAtomics {
		atomics = "no"
	}
	if !info.HostHeap {
		own, other := pe.Device(), info.Process.Endpoints[peer].(*endpoint.GPU).Device
		link = fmt.Sprintf("GPU %d to GPU %d", own.Ordinal, other.Ordinal)
		if own == other {
			link = fmt.Sprintf("within GPU %d", own.Ordinal)
		} else if own.Vendor == hip.AMD {
			link += describeWire(own, other)
		}
	}
	return link + "\t" + atomics
}

func describeWire(own, other *hip.Device) string {
	from, fromErr := endpoint.Hardware(own)
	to, toErr := endpoint.Hardware(other)
	switch {
	case fromErr != nil || toErr != nil:
		return ""
	case from.Links[to.ID].XGMI:
		return ", xGMI"
	}
	return ", PCIe"
}

func describePath(pe *shmem.PE, peer int, packets bool) string {
	gpu, onGPU := endpoint.Of(pe).(*endpoint.GPU)
	switch {
	case !packets:
		return "stores"
	case !onGPU:
		return "SDMA packets to a proxy thread"
	case gpu.Queues() == nil:
		return "SDMA packets to the proxy process"
	}
	queue := gpu.Queues()[peer]
	return fmt.Sprintf("SDMA packets to %s (%s)", queue.Engine, queue.Route)
}

// measureLinks returns a row for each of the PE's links. One PE measures at a time, since
// links may share a wire. It overwrites the heap, so it must come before any other use.
func measureLinks(pe *shmem.PE) (rows, warnings []string, err error) {
	own, peers := endpoint.Of(pe), peersOf(pe)
	shares := 0
	for _, link := range own.Info().Links {
		if link.Path == endpoint.CopyEngine {
			shares++
		}
	}
	for turn := range pe.Size() {
		for _, peer := range peers {
			if turn == pe.Rank() {
				link := own.Info().Links[peer]
				if link.Path == endpoint.CopyEngine {
					if link.Figures, err = endpoint.Measure(own, peer); err != nil {
						return nil, nil, err
					}
				}
				rows = append(rows, fmt.Sprintf("PE %d\tPE %d\t%s", pe.Rank(), peer, describeFigures(link, shares)))
				if pe.Device() != nil {
					warnings = append(warnings, warnOfTimeSlices(pe.Rank(), peer, link)...)
				}
			}
		}
		if err := pe.Barrier(); err != nil {
			return nil, nil, err
		}
	}
	return rows, warnings, nil
}

// describeFigures returns the columns from Path on. A collective would send so many shares as packets.
func describeFigures(link endpoint.Link, shares int) string {
	path := [...]string{endpoint.Stores: "stores", endpoint.CopyEngine: "copy engine", endpoint.Network: "network"}[link.Path]
	queue := [...]string{endpoint.NoQueue: "none", endpoint.ProxyQueue: "proxy", endpoint.HardwareQueue: "hardware"}[link.Queue]
	figures := "-\t-\t-\t-"
	if link.Latency != 0 {
		figures = fmt.Sprintf("%.1f µs\t%.1f GB/s\t%.1f GB/s\t%.1f GB/s",
			link.Latency.Seconds()*1e6, link.PacketRate/1e9, link.StoreRate/1e9, link.PackRate/1e9)
	}
	length := func(bytes int64) string {
		if bytes == endpoint.Never {
			return "never"
		}
		return size.Format(bytes)
	}
	return fmt.Sprintf("%s\t%s\t%s\t%s\t%s", path, queue, figures, length(link.Crossover), length(link.LeastShare(shares)))
}
