package cli

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/netproxy"
	"github.com/moeshmem/moeshmem/internal/size"
	"github.com/moeshmem/moeshmem/internal/tools/oracle"
	"github.com/moeshmem/moeshmem/internal/tools/workload"
	"github.com/moeshmem/moeshmem/shmem"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

// Need is the memory that a run holds at one time, in bytes.
type Need struct {
	// Reserved is what each PE allocates, all of which a GPU takes. The CPU takes only what is Touched.
	Reserved, Touched dispatch.Footprint
	// These are on Go's own heap: for each PE, for each process, and for PE 0 alone.
	EachPE, EachProcess, FirstPE int64
	// Advice says how to ask for less.
	Advice string
}

// Malloc adds symmetric memory that is written in full.
func (n *Need) Malloc(bytes int64) {
	n.Reserved.Heap += bytes
	n.Touched.Heap += bytes
}

// Alloc adds private memory that is written in full.
func (n *Need) Alloc(bytes int64) {
	n.Reserved.Private += bytes
	n.Touched.Private += bytes
}

// SampleTokens returns how many of a batch's tokens to route for an estimate, as routing all may take minutes.
func (h *Host) SampleTokens(s *Setup, tokens int) int {
	const forMeans, choicesOfEachPE = 256, 512
	switch {
	case s.Trace != nil:
		return min(tokens, s.Trace.Tokens)
	case h.OnGPU():
		// On a GPU every PE takes the busiest PE's capacity, and a maximum needs a larger sample than a mean.
		return min(tokens, max(forMeans, choicesOfEachPE*h.config.PEs/s.Model.TopK))
	}
	return min(tokens, forMeans)
}

// Exchange returns what an exchange and its oracle need for batches that are routed like a sample. It fills in
// the config's Capacity, and all of the usage that the sample and the host can tell.
func (h *Host) Exchange(s *Setup, config *dispatch.Config, usage *dispatch.Usage, sample workload.Routing) (n Need, err error) {
	pes := h.config.PEs
	// Padding does not grow with the tokens, so it is added after the sample has been scaled.
	unpadded := *config
	unpadded.Alignment = 1
	config.Capacity = (sample.Capacity(unpadded, pes)*usage.Tokens*pes + sample.Tokens - 1) / sample.Tokens
	if _, experts := config.LocalExperts(0, pes); config.Alignment > 1 {
		config.Capacity = workload.Aligned(config.Capacity+min(experts, config.Capacity)*(config.Alignment-1), *config)
	}
	usage.PEsPerToken, usage.ExpertsPerToken = sample.PerToken(config.Experts, pes)
	usage.PacketBytes, usage.Machines, usage.Processes = h.packetBytes(), h.machines, h.launched
	if n.Reserved, err = dispatch.Size(*config, pes, usage.PacketBytes > 0); err == nil && h.Multinode() {
		n.Reserved, err = dispatch.SizeAcross(*config, pes, min(pes/h.machines, shmem.MaxMachinePEs))
	}
	if err == nil {
		n.Reserved.Heap, err = s.HeapFor(*config)
	}
	if err == nil {
		n.Touched, err = dispatch.Resident(*config, pes, *usage)
	}
	if err != nil {
		return n, &UsageError{err}
	}
	n.EachPE = oracle.HostBytes(*config, pes)
	return n, nil
}

// Check returns a UsageError unless each of a run's needs fits in the memory that is free now.
func (h *Host) Check(needs ...Need) error { return h.check(hostHeadrooms("/"), needs) }

func (h *Host) check(headrooms []headroom, needs []Need) error {
	// The error names the largest need. A user who lowered a smaller one would only be refused again.
	largest := func(bytes func(Need) int64) (int64, string) {
		n := slices.MaxFunc(needs, func(a, b Need) int { return cmp.Compare(bytes(a), bytes(b)) })
		if h.config.HeapBytes > n.Reserved.Heap && h.OnGPU() {
			n.Advice += ", or lower MOESHMEM_HEAP_SIZE"
		}
		return bytes(n), n.Advice
	}
	hostBytes, hostAdvice := largest(h.hostBytes)
	eachGPUBytes, gpuAdvice := largest(h.gpuBytes)
	if strings.EqualFold(strings.TrimSpace(os.Getenv("MOESHMEM_LOG")), "debug") {
		slog.New(slog.NewTextHandler(os.Stderr, nil)).Info("estimated the memory", "host_bytes", hostBytes, "gpu_bytes_per_pe", eachGPUBytes)
	}
	for device, pes := range h.gpus {
		// A GPU that cannot answer fails the start too, with the cause.
		if free, err := device.FreeBytes(); err == nil && int64(pes)*eachGPUBytes > free {
			return refusal(int64(pes)*eachGPUBytes, headroom{free, fmt.Sprintf("on GPU %d", device.Ordinal)}, gpuAdvice)
		}
	}
	if len(headrooms) > 0 {
		if least := slices.MinFunc(headrooms, func(a, b headroom) int { return cmp.Compare(a.bytes, b.bytes) }); hostBytes > least.bytes {
			return refusal(hostBytes, least, hostAdvice)
		}
	}
	return nil
}

func refusal(bytes int64, free headroom, advice string) error {
	return Usagef("this run needs about %s of memory, and %s is free %s: %s", size.Format(bytes), size.Format(free.bytes), free.where, advice)
}

func (h *Host) heapBytes(n Need) int64 { return cmp.Or(h.config.HeapBytes, n.Reserved.Heap) }

// hostBytes is the need of all PEs on this host, with what the runtime itself takes.
func (h *Host) hostBytes(n Need) int64 {
	const (
		processBytes = 12 << 20
		// Go lets garbage grow as large as the values in use.
		garbage = 2
	)
	each := garbage*n.EachPE + int64(h.config.PEs)*sdma.RingBytes
	if h.Multinode() {
		each += int64(h.config.PEs) * int64(netproxy.RingBytes(h.config.PEs))
	}
	switch {
	case !h.OnGPU():
		each += min(n.Touched.Heap, h.heapBytes(n)) + n.Touched.Private
		if h.packetBytes() > 0 {
			each += abi.StagingSlotBytes
		}
	case h.config.Heap == shmem.HostHeap:
		each += h.heapBytes(n) // pinning touches all of it
	}
	total := int64(h.pes)*each + int64(h.processes)*(processBytes+garbage*n.EachProcess)
	if h.hasFirstPE {
		total += n.FirstPE
	}
	return total
}

// gpuBytes is the need of one PE on its GPU.
func (h *Host) gpuBytes(n Need) int64 {
	switch {
	case !h.OnGPU():
		return 0
	case h.config.Heap == shmem.HostHeap:
		return n.Reserved.Private
	}
	return n.Reserved.Private + h.heapBytes(n)
}
