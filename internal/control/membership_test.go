package control

import (
	"crypto/rand"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/bootstrap"
)

type noData struct{ DataPlane }

func (noData) ShutOut(bool) error { return nil }
func (noData) Reconcile() error   { return nil }

// runPEs gives each PE a Plane and connections of its own, as if it were a process.
func runPEs(t *testing.T, machines []Machine, body func(p *PE)) {
	last, job := machines[len(machines)-1], rand.Text()
	pes := last.First + last.Count
	var running sync.WaitGroup
	for _, home := range machines {
		shared := new(block)
		for pe := home.First; home.Has(pe); pe++ {
			running.Go(func() {
				group, err := bootstrap.Join(t.Context(), bootstrap.Identity{Rank: pe, Size: pes, Job: job}, time.Minute)
				require.NoError(t, err)
				t.Cleanup(func() { _ = group.Close() })
				_, err = group.Locate(t.Context(), "")
				require.NoError(t, err)
				p := &PE{
					Plane: &Plane{Machines: machines, HostPEs: pes, block: shared}, Me: pe, PEs: pes, Home: home,
					Timeout: time.Minute, Log: slog.New(slog.DiscardHandler), Data: noData{},
				}
				disconnect, err := p.ConnectRemote(t.Context(), group)
				require.NoError(t, err)
				t.Cleanup(func() { require.NoError(t, disconnect()) })
				body(p)
			})
		}
	}
	running.Wait()
}

// Each survivor knows of at most one lost PE. The large machine's bits lie in two words.
func TestSurvivorsPoolWhomTheyExclude(t *testing.T) {
	isLost := func(pe int) bool { return pe%5 == 0 }
	runPEs(t, []Machine{{0, 2}, {2, 64}, {66, 2}}, func(p *PE) {
		if isLost(p.Me) {
			require.True(t, p.Await(func() bool { return p.Excluded() != nil }), "PE %d was not told", p.Me)
			return
		}
		var named []int
		if pe := (p.Me + 34) % p.PEs; isLost(pe) {
			named = []int{pe}
		}
		require.NoError(t, p.Mask(named))
		texts, err := p.Gather("here")
		require.NoError(t, err)
		for pe := range p.PEs {
			require.Equal(t, isLost(pe), p.IsExcluded(pe), "PE %d of PE %d", p.Me, pe)
			require.Equal(t, isLost(pe), texts[pe] == "")
		}
	})
}

// PE 0 comes last to a call, and excludes PE 1 before PE 1 has seen it arrive.
func TestAMaskFailsOnlyTheCallsThatFollowIt(t *testing.T) {
	for _, comes := range []bool{true, false} {
		c := new(block)
		p := &PE{Plane: &Plane{block: c}, Me: 1, PEs: 2, Timeout: time.Minute}
		var other sync.WaitGroup
		other.Go(func() {
			for c.slots[1].arrived.Load() == 0 {
				time.Sleep(5 * time.Millisecond)
			}
			if comes {
				c.slots[0].arrived.Store(1)
			}
			c.excluded.Add(1)
		})
		if err := p.FirstFailure(nil); comes {
			require.NoError(t, err)
		} else {
			require.ErrorIs(t, err, ErrMasked)
		}
		other.Wait()
		require.ErrorIs(t, p.FirstFailure(nil), ErrMasked)
	}
}
