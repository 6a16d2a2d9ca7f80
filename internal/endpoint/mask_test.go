package endpoint

import (
	"crypto/rand"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/bootstrap"
)

type noNetwork struct{ networkEngine }

func (noNetwork) Drop(int) error { return nil }

// controlOnly runs PEs that have no heaps or engines, and so are cheap enough to be many.
func controlOnly(t *testing.T, machines []Machine, body func(p *PE)) {
	last, job := machines[len(machines)-1], rand.Text()
	s := Settings{PEs: last.First + last.Count, HeapBytes: 1 << 20, Timeout: time.Minute, Log: slog.New(slog.DiscardHandler)}
	var running sync.WaitGroup
	for _, home := range machines {
		shared := new(control)
		for pe := home.First; home.Has(pe); pe++ {
			running.Go(func() {
				id := bootstrap.Identity{Rank: pe, Size: s.PEs, Job: job}
				group, err := bootstrap.Join(t.Context(), id, s.Timeout)
				require.NoError(t, err)
				t.Cleanup(func() { _ = group.Close() })
				_, err = group.Locate(t.Context(), "")
				require.NoError(t, err)
				n := &Node{process: &Process{id, group}, machines: machines, hostPEs: s.PEs, control: shared}
				t.Cleanup(func() { require.NoError(t, n.Close()) })
				require.NoError(t, n.connectRemote(t.Context(), s))
				p := &PE{Settings: s, Me: pe, Node: n, Machines: machines, Home: home, network: noNetwork{}}
				p.Blocks = newBlocks(p)
				body(p)
			})
		}
	}
	running.Wait()
}

// Each survivor knows of at most one lost PE. The large machine's bits lie in two words.
func TestSurvivorsPoolWhomTheyMask(t *testing.T) {
	isLost := func(pe int) bool { return pe%5 == 0 }
	controlOnly(t, []Machine{{0, 2}, {2, 64}, {66, 2}}, func(p *PE) {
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
			require.Equal(t, isLost(pe), p.IsMasked(pe), "PE %d of PE %d", p.Me, pe)
			require.Equal(t, isLost(pe), texts[pe] == "")
		}
	})
}

// PE 0 comes last to a call, and masks PE 1 before that has seen it come.
func TestAMaskFailsOnlyTheCallsThatFollowIt(t *testing.T) {
	for _, comes := range []bool{true, false} {
		c := new(control)
		p := &PE{Settings: Settings{PEs: 2, Timeout: time.Minute}, Me: 1, Node: &Node{control: c}, Machines: []Machine{{0, 2}}, Home: Machine{0, 2}}
		var other sync.WaitGroup
		other.Go(func() {
			for c.seats[1].arrived.Load() == 0 {
				time.Sleep(5 * time.Millisecond)
			}
			if comes {
				c.seats[0].arrived.Store(1)
			}
			c.masked.store(Only(1))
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
