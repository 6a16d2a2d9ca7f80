package collective

import (
	"fmt"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// AbsentError is the error of an elastic call that could not do without an excluded PE. The next call works.
type AbsentError struct {
	PE int
	// Root says that PE was the call's root, and Partner that it was the other end of a transfer. Otherwise it was
	// excluded during the call.
	Root, Partner bool
}

func (e *AbsentError) Error() string {
	if e.Partner {
		return fmt.Sprintf("collective: PE %d, the other end of a send or a receive, is excluded: leave that transfer out", e.PE)
	}
	if e.Root {
		return fmt.Sprintf("collective: PE %d, the root of a call, is excluded: choose another root", e.PE)
	}
	return fmt.Sprintf("collective: PE %d was excluded during a call, whose output is NaN: repeat the call, which then goes on without it", e.PE)
}

// Absent returns the ranks that the latest call went on without. Only an elastic communicator ever has any. It waits
// for no kernel, so on a GPU first Wait for the call that you mean.
func (c *Communicator) Absent() (ranks []int, err error) {
	if err := c.life.Enter(); err != nil {
		return nil, err
	}
	defer c.life.Leave()
	if !c.config.Elastic {
		return nil, nil
	}
	c.turn.Lock()
	defer c.turn.Unlock()
	absent, err := c.runner.absent()
	for rank := range c.Size() {
		if err == nil && absent.Has(rank) {
			ranks = append(ranks, rank)
		}
	}
	return ranks, err
}

// unreachable returns the ranks that a call which began now would go on without.
func (c *Communicator) unreachable() (ranks abi.PESet) {
	pes := c.info.Unreachable()
	for rank := range c.Size() {
		if pes.Has(c.config.Team.PE(rank)) {
			ranks.Add(rank)
		}
	}
	return ranks
}
