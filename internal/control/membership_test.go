package control

import (
	"crypto/rand"
	"encoding/binary"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/bootstrap"
)

type noData struct{ DataPlane }

func (noData) ShutOut(abi.PESet) error { return nil }
func (noData) Reconcile() error        { return nil }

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

// PE 2 is lost between its messages, so that only PE 0 gets its values. They fill a round, or do not.
func TestSurvivorsGatherTheSameFromAPEThatOnlyOneHeard(t *testing.T) {
	for _, bytes := range []int{1, len(descriptor{}.text)} {
		runPEs(t, []Machine{{0, 1}, {1, 1}, {2, 1}}, func(p *PE) {
			if p.Me == 2 {
				require.True(t, p.Await(func() bool { return p.slot(0).arrived.Load() == 1 && p.slot(1).arrived.Load() == 1 }))
				p.remote.send(header{Kind: kindArrival, Number: 1}, make([]byte, bytes), func(pe int) bool { return pe == 0 })
				require.True(t, p.Await(func() bool { return p.slot(0).arrived.Load() == 2 }))
				require.NoError(t, p.Exclude(SetOf(2)))
				return
			}
			var all []byte
			assert.NoError(t, GatherEach(p, []byte{byte(10 + p.Me)}, func(value byte) { all = append(all, value) }))
			assert.Equal(t, []byte{10, 11}, all, "on PE %d", p.Me)
			assert.Equal(t, []int{0, 1}, slices.Collect(p.Present()), "on PE %d", p.Me)
			assert.NoError(t, p.Agree("the next call"))
		})
	}
}

// FuzzControlMessages has PE 0 receive two messages from PE 1, which is remote.
func FuzzControlMessages(f *testing.F) {
	encode := func(h header, text string) []byte {
		fixed, err := binary.Append(nil, binary.LittleEndian, h)
		require.NoError(f, err)
		return append(fixed, text...)
	}
	abort := encode(header{Kind: kindAbort}, "why")
	f.Add(encode(header{Kind: kindArrival, Number: 1}, string(make([]byte, 600))), abort)
	f.Add(encode(header{Kind: kindMask, Number: 1, Excluded: abi.PESet{Words: [4]uint64{0b10, 0, 0, 1 << 63}}}, ""), abort)
	f.Add(encode(header{Kind: kindGaveUp}, "x"), abort[:9])
	f.Add(encode(header{Kind: 9}, ""), []byte{})
	f.Fuzz(func(t *testing.T, first, second []byte) {
		pl := &Plane{block: new(block), remote: &remotePEs{home: Machine{0, 1}, slots: make([]remoteSlot, 2)}}
		aborted := false
		for _, message := range [][]byte{first, second} {
			wellFormed := len(message) >= binary.Size(header{}) && message[0] >= kindArrival && message[0] <= kindContact
			aborted = aborted || wellFormed && message[0] == kindAbort && !pl.block.excluded.has(1)
			if valid := pl.receive(1, message); !wellFormed || message[0] < kindWelcome {
				require.Equal(t, wellFormed, valid)
			}
			require.Equal(t, aborted, pl.Aborted() != nil)
			require.Zero(t, pl.block.slots[0].arrived.Load()+pl.block.slots[1].arrived.Load(), "it wrote in the shared block")
		}
	})
}

func TestOfTwoPEsThatExcludeEachOtherTheFirstStays(t *testing.T) {
	for _, pair := range [][2]int{{0, 63}, {200, 64}, {3, 255}} {
		var excluded AtomicSet
		require.True(t, excluded.addUnlessHas(pair[0], SetOf(pair[1])))
		require.False(t, excluded.addUnlessHas(pair[1], SetOf(pair[0])))
		require.Equal(t, SetOf(pair[1]), excluded.load())
	}
}
