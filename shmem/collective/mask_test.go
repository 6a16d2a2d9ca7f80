package collective

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/hip"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

var shortSum = trial{signature: signature{kind: allReduce}, count: 100}

func TestAMaskedMemberSpoilsNoLaterCommunicator(t *testing.T) {
	Each(t, everywhere, func(t *testing.T, target Target) {
		ready, remade, wrote := make(chan struct{}), make(chan struct{}), make(chan struct{})
		announce := sync.OnceFunc(func() { close(remade) })
		target.Run(t, 3, func(pe *shmem.PE) {
			old := newRig(t, pe, small, 1024)
			call, _ := old.prepare(shortSum)
			if pe.Rank() == 0 {
				defer close(wrote)
				close(ready)
				<-remade
				assert.ErrorIs(t, call(), shmem.ErrMasked)
				// This stands for a call that had begun: it reaches all the old memory on PE 1.
				assert.NoError(t, pe.Fill(old.sharedOn(1), 0xEE))
				assert.NoError(t, old.Close())
				return
			}
			defer announce()
			<-ready
			require.NoError(t, pe.Mask(0))
			err := call()
			require.ErrorIs(t, err, ErrBroken)
			require.ErrorContains(t, err, "PE 0 has been masked")
			require.NoError(t, old.Close())
			config := small
			config.Team = shmem.Team{Start: 1, Stride: 1, Size: 2}
			r := newRig(t, pe, config, 1024)
			announce()
			<-wrote
			r.try(shortSum)
		})
	})
}

// sharedOn returns a near PE's copy of the communicator's memory, with none of shmem's checks.
func (r *rig) sharedOn(pe int) shmem.Buffer {
	span := r.info.Heaps[pe].Slice(r.mail, r.shared.Len())
	if r.gpu == nil {
		return shmem.HostBuffer(span.Host)
	}
	return shmem.DeviceBuffer(hip.Ptr(span.Device), span.Len)
}

func TestATeamThatLosesNobodyGoesOnAndAllCloseAlike(t *testing.T) {
	Each(t, everywhere, func(t *testing.T, target Target) {
		target.Config.Timeout = time.Second
		gaveUp := make(chan struct{})
		target.Run(t, 4, func(pe *shmem.PE) {
			config := small
			config.Team = shmem.Team{Start: pe.Rank() % 2, Stride: 2, Size: 2}
			r := newRig(t, pe, config, 1024)
			switch pe.Rank() {
			case 3:
				return
			case 1:
				err := r.outcome(r.Barrier(r.stream))
				close(gaveUp)
				require.ErrorIs(t, err, ErrBroken)
			}
			<-gaveUp
			require.NoError(t, pe.Mask(3))
			if pe.Rank() != 1 {
				r.try(shortSum)
			}
			require.NoError(t, r.Close())
			require.NoError(t, pe.Free(Must(pe.Malloc(8))(t)))
		})
	})
}

func TestABrokenCommunicatorMakesRoomForANewOne(t *testing.T) {
	Each(t, everywhere, func(t *testing.T, target Target) {
		target.Config.Timeout = time.Second
		gaveUp := make(chan struct{})
		target.Run(t, 2, func(pe *shmem.PE) {
			r := newRig(t, pe, small, 1024)
			if pe.Rank() == 0 {
				err := r.outcome(r.Barrier(r.stream))
				close(gaveUp)
				require.ErrorIs(t, err, ErrBroken)
			}
			<-gaveUp
			require.NoError(t, r.Close())
			before := r.mail
			r.Communicator = Must(New(pe, small))(t)
			require.Equal(t, before, r.mail, "the new one's place in the heap")
			r.try(shortSum)
		})
	})
}
