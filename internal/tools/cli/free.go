package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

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
