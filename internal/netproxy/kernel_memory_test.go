package netproxy

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/ucx"
)

// madeUpGPU makes accesses as the kernel does, in memory whose addresses the processor cannot use.
type madeUpGPU struct {
	memory   drain.Regions
	launches int
}

func (g *madeUpGPU) add(t *testing.T, bytes int) drain.Region {
	r := mapped(t, bytes)
	r.Base = uint64(len(g.memory)+1) << 32
	r.Device, g.memory = r.Base, append(g.memory, r)
	return r
}

func (g *madeUpGPU) run(args abi.NetworkArgs) (err error) {
	at := func(address, bytes uint64) []byte {
		part, missing := g.memory.Find(address, bytes)
		err = errors.Join(err, missing)
		return part.Host
	}
	g.launches++
	list := at(args.Accesses, args.Count*uint64(unsafe.Sizeof(abi.Access{})))
	for _, a := range unsafe.Slice(shm.At[abi.Access](list), args.Count) {
		if a.Op == abi.AccessCopy {
			if copy(at(a.To, uint64(a.Bytes)), at(a.From, uint64(a.Bytes))); (a.To-a.From)%16 != 0 {
				return errors.New("the kernel would copy with narrow accesses")
			}
		} else if held := shm.Update(at(a.To, uint64(a.Bytes)), a.Op, a.Value, a.Expected); a.Held != 0 {
			*shm.At[uint64](at(a.Held, 8)) = held
		}
	}
	return err
}

func TestAKernelsAccessesGiveWhatTheProcessorsWould(t *testing.T) {
	const bytes = 1 << 20
	for _, onDevice := range []bool{true, false} {
		gpu, random := &madeUpGPU{}, rand.New(rand.NewPCG(1, 2))
		heap, model, source := gpu.add(t, bytes), mapped(t, bytes), make([]byte, bytes)
		_, _ = rand.NewChaCha8([32]byte{}).Read(source)
		seen, m := heap, NewKernelMemory(gpu.run, ucx.ROCm, gpu.add(t, KernelMemoryBytes))
		if onDevice {
			seen.Host = nil
		}
		// The first round fits one launch. The others overflow the list, and then the room for data.
		for round, c := range []struct{ accesses, longest, span uint64 }{{200, 100, 256}, {3000, 100, 256}, {300, mostEntryBytes, bytes / 2}} {
			var got, want [][]byte
			results := func(length uint64) (_, _ []byte) {
				got, want = append(got, slices.Repeat([]byte{0xA5}, int(length))), append(want, make([]byte, length))
				return got[len(got)-1], want[len(want)-1]
			}
			gpu.launches = 0
			for range c.accesses {
				at, length := random.Uint64N(c.span), 1+random.Uint64N(c.longest)
				switch random.IntN(3) {
				case 0:
					data := source[random.Uint64N(bytes-length):][:length]
					m.write(seen.Slice(at, length), data)
					copy(model.Host[at:], data)
				case 1:
					ours, theirs := results(length)
					m.read(ours, seen.Slice(at, length))
					copy(theirs, model.Host[at:])
				default:
					e := entry{op: uint8(random.IntN(abi.AtomicCompareSwap + 1)), value: random.Uint64(), expected: *shm.At[uint64](model.Host[at&^7:])}
					var ours, theirs []byte
					if length = 4 << random.IntN(2); random.IntN(2) == 0 {
						ours, theirs = results(length)
					}
					m.update(ours, seen.Slice(at&^7, length), e)
					hostMemory{}.update(theirs, model.Slice(at&^7, length), e)
				}
			}
			require.NoError(t, m.sync())
			require.True(t, slices.Equal(model.Host, heap.Host), "the heap after round %d", round)
			require.True(t, slices.EqualFunc(want, got, slices.Equal), "the answers of round %d", round)
			if onDevice {
				require.Equal(t, round == 0, gpu.launches == 1, "%d launches in round %d", gpu.launches, round)
			}
		}
	}
}

func TestAFailedLaunchIsReportedThoughItOnlyMadeRoom(t *testing.T) {
	failure := errors.New("the GPU is lost")
	results := []error{failure, nil}
	m := NewKernelMemory(func(abi.NetworkArgs) (err error) {
		err, results = results[0], results[1:]
		return err
	}, ucx.ROCm, mapped(t, KernelMemoryBytes))
	for range mostAccesses + 1 {
		m.write(drain.Region{Bytes: 1}, []byte{1})
	}
	require.ErrorIs(t, m.sync(), failure)
}

// A card's get has no flag, so nothing else would come between its data and the read pointer.
func TestAFlushAloneIsALaunch(t *testing.T) {
	launches := 0
	m := NewKernelMemory(func(abi.NetworkArgs) error { launches++; return nil }, ucx.ROCm, mapped(t, KernelMemoryBytes))
	card := cardMemory(m)
	require.True(t, card.needsFlush(false))
	card.flushCard()
	require.NoError(t, errors.Join(m.sync(), m.sync()))
	require.Equal(t, 1, launches)
}
