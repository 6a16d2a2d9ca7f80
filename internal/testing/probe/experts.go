package probe

import (
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/shmem"
)

// Experts is the kernel of src/experts.cpp.
type Experts struct{ single[abi.ExpertsProbeArgs] }

// LoadExperts loads the kernel. It is collective.
func LoadExperts(pe *shmem.PE) (*Experts, error) {
	k := new(Experts)
	return k, k.load(pe, "experts")
}

// Launch queues the kernel on a stream.
func (k *Experts) Launch(stream shmem.Stream, workgroups int, args abi.ExpertsProbeArgs) error {
	*k.call.Args = args
	return k.call.Launch(stream, workgroups)
}
