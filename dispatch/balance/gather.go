package balance

import (
	"slices"

	"github.com/moeshmem/moeshmem/internal/shm"
)

// sumOverPEs adds up what mine returns on each living PE, which must be equally long. All get the same sums.
//
// If a PE is excluded during a gather, only some of the others may have heard it. All know of that by the
// end of the next rendezvous, and then start again without it.
func (b *Balancer) sumOverPEs(mine func() []int64) ([]int64, error) {
	const perGather = 500 / 8
	for {
		members, own := *b.info.Membership(), mine()
		sums, theirs := make([]int64, 0, len(own)), make([]int64, perGather)
		for part := range slices.Chunk(own, perGather) {
			texts, err := b.info.Gather(string(shm.Bytes(part)))
			if err != nil {
				return nil, err
			}
			first := len(sums)
			sums = sums[:first+len(part)]
			for _, text := range texts {
				for i := range copy(shm.Bytes(theirs[:len(part)]), text) / 8 {
					sums[first+i] += theirs[i]
				}
			}
		}
		if err := b.info.FirstFailure(nil); err != nil || *b.info.Membership() == members {
			return sums, err
		}
	}
}
