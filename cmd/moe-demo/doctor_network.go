package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/internal/size"
	"github.com/moeshmem/moeshmem/internal/ucx"
)

// network is what this host offers a job of several machines.
type network struct {
	version     string
	unusable    error // why UCX does not start
	addedTCP    bool
	kind        ucx.Kind // of the heap
	noGPUMemory error
	rdmaPorts   []string
	lockLimit   uint64
}

// findNetwork starts UCX as a job would. Its ports let nobody in, and it connects to nothing.
func findNetwork(kind ucx.Kind) network {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) // it fails only for an unknown limit
	n := network{kind: kind, rdmaPorts: ucx.RDMAPorts(), lockLimit: limit.Cur}
	worker, err := ucx.Open(ucx.Options{Kind: kind})
	if n.unusable = err; err == nil {
		defer worker.Close()
		n.version, n.addedTCP, n.noGPUMemory = worker.Version(), worker.AddedTCP, worker.Supports(kind)
	}
	return n
}

// describe never fails the doctor, since a job on one machine needs none of this.
func (n network) describe() string {
	if n.unusable != nil {
		return fmt.Sprintf("Network   none: %v\n", n.unusable)
	}
	lines := []string{"Network   UCX " + n.version, "RDMA      " + cmp.Or(strings.Join(n.rdmaPorts, " "), "no active port, so other machines are reached by TCP")}
	if n.kind != ucx.Host && n.noGPUMemory == nil {
		lines[0] += ", with " + n.kind.Toolkit()
	}
	if n.noGPUMemory != nil {
		lines = append(lines, fmt.Sprintf("But GPU data would go through host memory, as %v.", n.noGPUMemory))
	}
	if len(n.rdmaPorts) > 0 && strings.HasPrefix(n.version, "1.13.") {
		lines = append(lines, "But this UCX cannot say whether a link has RDMA, so long puts would go as messages: use 1.19 or later.")
	}
	if len(n.rdmaPorts) > 0 && n.lockLimit != unix.RLIM_INFINITY {
		lines = append(lines, fmt.Sprintf("But a card can pin only %s: run `ulimit -l unlimited`.", size.Format(int64(n.lockLimit))))
	}
	if n.addedTCP {
		lines = append(lines, fmt.Sprintf("But UCX_TLS=%s leaves no network here, so a job would use TCP.", os.Getenv("UCX_TLS")))
	}
	return strings.Join(lines, "\n") + "\n"
}
