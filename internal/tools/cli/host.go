package cli

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/job"
	"github.com/moeshmem/moeshmem/shmem"
)

// Host is the part of a job that will use this process's memory and GPUs, as far as it is known before the job starts.
type Host struct {
	config Config
	// pes and processes are those on this host, and machines is how many the job has.
	pes, processes, machines int
	launched, hasFirstPE     bool
	// gpus has the PEs that are sure to be on each of this process's GPUs. It is empty on the CPU.
	gpus map[*hip.Device]int
	// severalGPUs says that some links lie between GPUs.
	severalGPUs bool
}

// FindHost finds this host's part of a job. It loads the GPU's driver, so the parent of -procs must not call it.
func FindHost(config Config) *Host {
	h := &Host{config: config, pes: config.PEs, processes: 1, machines: 1, hasFirstPE: true, gpus: map[*hip.Device]int{}}
	id, launched, _ := launcher()
	first, count := 0, config.PEs
	if h.launched = launched; launched {
		if id.Address != "" {
			h.pes, h.hasFirstPE = min(ranksOnHost(id.Size), id.Size), id.Rank == id.LocalRank
		}
		h.processes, h.machines, first, count = h.pes, id.Size/h.pes, id.LocalRank, 1
	}
	h.machines = min(max(h.machines, number("MOESHMEM_SPLIT")), config.PEs)
	if config.Backend == shmem.CPU {
		return h
	}
	var ordinals []int
	for field := range strings.SplitSeq(os.Getenv("MOESHMEM_DEVICES"), ",") {
		if ordinal, err := strconv.Atoi(strings.TrimSpace(field)); err == nil {
			ordinals = append(ordinals, ordinal)
		}
	}
	// If no GPU will do, the job runs on the CPU or says why it cannot start.
	mine, _ := job.DevicesFor(ordinals, first, count, launched)
	for _, device := range mine {
		h.gpus[device]++
	}
	h.severalGPUs = len(h.gpus) > 1
	for rank := 0; launched && len(mine) > 0 && rank < h.pes; rank++ {
		theirs, err := job.DevicesFor(ordinals, rank, 1, launched)
		if err != nil || theirs[0] != mine[0] {
			h.severalGPUs = true
		} else if rank != first && config.Procs { // another launcher may show each rank its own GPU as the first
			h.gpus[mine[0]]++
		}
	}
	return h
}

// ranksOnHost returns the ranks on this host, as a launcher of several hosts reports them, or else 1.
func ranksOnHost(ranks int) int {
	bySlurm := 0
	if nodes := number("SLURM_STEP_NUM_NODES"); nodes > 0 {
		bySlurm = ranks / nodes
	}
	return cmp.Or(number("LOCAL_WORLD_SIZE"), number("OMPI_COMM_WORLD_LOCAL_SIZE"), bySlurm, 1)
}

// number returns a variable's positive value, or 0. Start-up reports a bad one.
func number(variable string) int {
	value, _ := strconv.Atoi(strings.TrimSpace(os.Getenv(variable)))
	return max(value, 0)
}

// OnGPU says whether the PEs will run on GPUs.
func (h *Host) OnGPU() bool { return len(h.gpus) > 0 }

// Multinode says whether the job will have several machines.
func (h *Host) Multinode() bool { return h.machines > 1 }

// packetBytes is the shortest segment that an exchange will send as packets within a machine, or 0 if there is none.
func (h *Host) packetBytes() int64 {
	switch mode := h.config.SDMA; {
	case mode == shmem.SDMAOff,
		mode == shmem.SDMAAuto && !h.OnGPU(), // there packets never pay
		mode != shmem.SDMAAlways && h.OnGPU() && !h.severalGPUs && h.config.Heap != shmem.HostHeap:
		return 0
	}
	return h.config.SDMAThreshold
}

// A headroom is how much more memory a process can touch, and what sets that bound.
type headroom struct {
	bytes int64
	where string
}

// cgroupFiles names what one version of control groups keeps in a group's folder.
type cgroupFiles struct {
	limits []string
	usage  string
	// cached are the lines of memory.stat that count files, which the kernel drops to make room.
	cached []string
}

var (
	cgroupV1 = cgroupFiles{[]string{"memory.limit_in_bytes"}, "memory.usage_in_bytes", []string{"total_active_file", "total_inactive_file"}}
	cgroupV2 = cgroupFiles{[]string{"memory.max", "memory.high"}, "memory.current", []string{"active_file", "inactive_file"}}
)

// hostHeadrooms returns every bound on this process's memory that can be read under the root of a file system.
func hostHeadrooms(root string) (headrooms []headroom) {
	proc, err := procfs.NewFS(filepath.Join(root, "proc"))
	if err != nil {
		return nil
	}
	if info, err := proc.Meminfo(); err == nil && info.MemAvailableBytes != nil {
		headrooms = append(headrooms, headroom{int64(*info.MemAvailableBytes), "on this machine"})
	}
	self, err := proc.Self()
	if err != nil {
		return headrooms
	}
	groups, _ := self.Cgroups()
	mounts, _ := self.MountInfo()
	for _, group := range groups {
		for _, mount := range mounts {
			_, hasMemory := mount.SuperOptions["memory"]
			switch {
			case mount.FSType == "cgroup2" && group.HierarchyID == 0:
				headrooms = append(headrooms, cgroupV2.headrooms(root, mount, group.Path)...)
			case mount.FSType == "cgroup" && hasMemory && slices.Contains(group.Controllers, "memory"):
				headrooms = append(headrooms, cgroupV1.headrooms(root, mount, group.Path)...)
			}
		}
	}
	return headrooms
}

// headrooms returns what is left under the limits of a group, and of all that the mount shows above it.
func (f cgroupFiles) headrooms(root string, mount *procfs.MountInfo, group string) (headrooms []headroom) {
	below, err := filepath.Rel(mount.Root, group)
	if err != nil || !filepath.IsLocal(below) {
		return nil
	}
	for ; ; below = filepath.Dir(below) {
		folder := filepath.Join(mount.MountPoint, below)
		read := func(name string) string {
			text, _ := os.ReadFile(filepath.Join(root, folder, name))
			return strings.TrimSpace(string(text))
		}
		used, _ := strconv.ParseInt(read(f.usage), 10, 64)
		for line := range strings.SplitSeq(read("memory.stat"), "\n") {
			if name, value, _ := strings.Cut(line, " "); slices.Contains(f.cached, name) {
				cached, _ := strconv.ParseInt(value, 10, 64)
				used = max(used-cached, 0)
			}
		}
		for _, name := range f.limits {
			// A group with no limit has "max" in the file, or no file.
			if limit, err := strconv.ParseInt(read(name), 10, 64); err == nil {
				headrooms = append(headrooms, headroom{max(limit-used, 0), "under the limit in " + filepath.Join(folder, name)})
			}
		}
		if below == "." {
			return headrooms
		}
	}
}
