// Package bootstrap lets the processes of a job, one PE each, find each other and exchange small
// messages and, on one host, open files. A Group serves start-up, and passes everything through rank 0.
// A Mesh serves the running job, and relays nothing. All ranks must make the same calls in the same order.
// Running lets a new process find an elastic job.
package bootstrap

import (
	"errors"
	"fmt"
	"net"

	"github.com/moeshmem/moeshmem/internal/abi"
)

const maxRanks = abi.MaxPEs

// Identity is a process's place in its job.
type Identity struct {
	Rank, Size, LocalRank int
	// Job is the same on every rank, and differs between jobs that run at the same time.
	Job string
	// Launcher is the identity's source: "moeshmem", "torchrun", "mpirun", "srun" or "all-gather".
	Launcher string
	// Address is where rank 0 listens, as host:port, if the job may have several hosts. Commas separate alternatives.
	Address string

	listener net.Listener // at Address, if rank 0 had to open it to learn the port
}

// Forget frees what the identity holds, when it will not be given to Join.
func (id Identity) Forget() {
	if id.listener != nil {
		_ = id.listener.Close()
	}
}

func (id Identity) check() error {
	if id.Job == "" {
		return errors.New("the job has no name: give every rank the same non-empty one")
	}
	if err := checkSize(id.Size); err != nil {
		return err
	}
	if id.Rank < 0 || id.Rank >= id.Size {
		return fmt.Errorf("rank %d is outside a job of %d: use 0 to %d", id.Rank, id.Size, id.Size-1)
	}
	return nil
}

func checkSize(size int) error {
	if size < 1 || size > maxRanks {
		return fmt.Errorf("a job of %d ranks is not supported: use 1 to %d", size, maxRanks)
	}
	return nil
}

// prefixError marks an exported function's error with the package's name.
func prefixError(err *error) {
	if *err != nil {
		*err = fmt.Errorf("bootstrap: %w", *err)
	}
}
