package proxy_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/proxy"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/testing/need"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

// base is where packets see a job's memory. All jobs use it, and nothing is mapped there in the proxy.
const base = 1 << 40

// job is a client of the proxy, with one PE whose packets the host writes.
type job struct {
	*proxy.Client
	t      *testing.T
	place  drain.Place
	rings  []*sdma.Ring
	failed chan error
	// want is what memory holds once the packets so far have run one by one.
	memory, want []byte
}

func nvidiaGPUs(t *testing.T) []*hip.Device {
	devices := NeedGPUs(t)
	need.That(t, need.NVIDIA, devices[0].Vendor == hip.NVIDIA)
	return devices
}

func share(t *testing.T, bytes int) (*os.File, []byte) {
	file := Must(shm.Create("test", int64(bytes)))(t)
	memory := Must(shm.Map(file))(t)
	t.Cleanup(func() { _, _ = file.Close(), shm.Unmap(memory) })
	return file, memory
}

func newJob(t *testing.T, device *hip.Device, rings, bytes int) *job {
	const each = sdma.PacketsOffset + sdma.RingBytes
	j := &job{t: t, place: drain.Place{PEs: rings, Near: rings}, failed: make(chan error, 2), want: make([]byte, bytes)}
	heap, memory := share(t, bytes)
	ringFile, ringMemory := share(t, rings*each)
	_, _ = rand.NewChaCha8([32]byte{byte(rand.Int())}).Read(j.want)
	j.memory = memory[:copy(memory, j.want)]
	for memory := range slices.Chunk(ringMemory, each) {
		j.rings = append(j.rings, Must(sdma.NewRing(memory))(t))
	}
	j.Client = Must(proxy.Open(device, func(err error) { j.failed <- err }))(t)
	t.Cleanup(func() { require.NoError(t, j.Close()) })
	require.NoError(t, j.RegisterHost(base, heap))
	require.NoError(t, j.AddRings(j.place, ringFile))
	return j
}

func (j *job) await(cursor func() uint64, target uint64) bool {
	for start := time.Now(); cursor() < target; time.Sleep(50 * time.Microsecond) {
		require.Empty(j.t, j.failed)
		require.Less(j.t, time.Since(start), 20*time.Second, "the proxy has stalled")
	}
	return true
}

func (j *job) submit(ring int, slot sdma.Slot) {
	j.rings[ring].Submit(slot, func(cursor *atomic.Uint64, target uint64) bool { return j.await(cursor.Load, target) })
}

func (j *job) copy(ring, dst, src, bytes int) {
	copy(j.want[dst:][:bytes], j.want[src:])
	j.submit(ring, sdma.Slot{{Op: sdma.Copy, Dst: base + uint64(dst), Src: base + uint64(src), Bytes: uint64(bytes)}})
}

func (j *job) set(ring, at int, value uint64) {
	binary.LittleEndian.PutUint64(j.want[at:], value)
	j.submit(ring, sdma.Set(base+uint64(at), value))
}

// check waits for the rings, compares the memory, and returns the counts since the last check.
func (j *job) check() proxy.Counts {
	for _, ring := range j.rings {
		j.await(ring.Done, ring.Rung())
	}
	Same(j.t, j.want, j.memory, "the memory")
	return Must(j.TakeCounts(j.place))(j.t)
}

// held submits packets while the proxy is stopped, so that it finds them all at once.
func held(t *testing.T, submit func()) {
	defer StopProxy(t)()
	submit()
}

// heldWhole calls held, and repeats it if the stop fell within a sweep and so split the batches.
func (j *job) heldWhole(batches int, submit func()) (counts proxy.Counts) {
	for range 20 {
		time.Sleep(60 * time.Millisecond) // until it naps between sweeps
		held(j.t, submit)
		if counts = j.check(); counts.Batches <= batches {
			break
		}
	}
	return counts
}

// decode gives each ring but the first a copy and a flag. Its memory is two segments and a word for each.
func (j *job) decode(segment int) {
	for ring := 1; ring < len(j.rings); ring++ {
		at := ring * (2*segment + 8)
		j.copy(ring, at, at+segment, segment)
		j.set(ring, at+2*segment, rand.Uint64())
	}
}

const segment = 160 << 10

func TestADecodeCallIsTwoDriverCalls(t *testing.T) {
	device := nvidiaGPUs(t)[0]
	var major, minor int
	Must(fmt.Sscanf(device.Driver, "CUDA %d.%d", &major, &minor))(t)
	need.That(t, need.CopyBatches, device.Name == "host threads" || major*100+minor >= 1208)
	j := newJob(t, device, 8, 4<<20)
	require.Equal(t, proxy.Counts{DriverCalls: 2, Batches: 1, MostRings: 7}, j.heldWhole(1, func() { j.decode(segment) }))
	require.Zero(t, j.check(), "the counts were taken")
}

func TestADriverWithoutBatchesCopiesOneByOne(t *testing.T) {
	device := nvidiaGPUs(t)[0]
	need.That(t, need.StandIn, device.Name == "host threads")
	t.Setenv("MOESHMEM_HOSTGPU_COPY_BATCHES", "0")
	j := newJob(t, device, 8, 4<<20)
	require.Equal(t, proxy.Counts{DriverCalls: 7 + 1, Batches: 1, MostRings: 7}, j.heldWhole(1, func() { j.decode(segment) }))
}

func TestPendingPacketsAreThoseNotDone(t *testing.T) {
	j := newJob(t, nvidiaGPUs(t)[0], 1, 4096)
	held(t, func() {
		j.copy(0, 0, 64, 32)
		j.set(0, 128, 1<<32+2)
		require.Equal(t, []sdma.Packet{
			{Op: sdma.Copy, Dst: base, Src: base + 64, Bytes: 32}, {Op: sdma.Fence, Dst: base + 128, Value: 2}, {Op: sdma.Fence, Dst: base + 132, Value: 1},
		}, Must(j.rings[0].Pending())(t))
	})
	j.check()
	require.Empty(t, Must(j.rings[0].Pending())(t))
}

// Each ring has its own memory, in which its copies and stores often overlap. Units of 2 MiB make rings change streams.
func TestEachRingKeepsItsOrder(t *testing.T) {
	const rings, units = 3, 6
	for _, c := range []struct{ unit, packets int }{{64, 400}, {abi.MaxCopyBytes / 2, 12}} {
		t.Run(fmt.Sprint(c.unit), func(t *testing.T) {
			j := newJob(t, nvidiaGPUs(t)[0], rings, rings*units*c.unit)
			random := rand.New(rand.NewPCG(1, uint64(c.unit)))
			submit := func() {
				for range rings * c.packets {
					ring, length := random.IntN(rings), 1+random.IntN(2)
					dst, src := ring*units+random.IntN(units-length+1), ring*units+random.IntN(units-length+1)
					if random.IntN(3) == 0 {
						j.set(ring, dst*c.unit, random.Uint64())
					} else if max(dst-src, src-dst) >= length {
						j.copy(ring, dst*c.unit, src*c.unit, length*c.unit)
					}
				}
			}
			for range 3 {
				held(t, submit)
				submit()
				j.check()
			}
		})
	}
}

// A ring's first store waits on the shared stream behind 60 MiB of other rings' copies. Its second follows long copies.
func TestARingThatBecomesLongDoesNotOvertakeItself(t *testing.T) {
	const rings, unit = 16, abi.MaxCopyBytes
	j := newJob(t, nvidiaGPUs(t)[0], rings, (rings+2)*unit)
	for round := range uint64(5) {
		held(t, func() {
			for ring := 1; ring < rings; ring++ {
				j.copy(ring, (ring+2)*unit, unit, unit)
			}
			j.copy(0, 2*unit, unit, unit)
			j.set(0, 0, 2*round)
		})
		for Must(j.TakeCounts(j.place))(t).Batches == 0 {
			require.Empty(t, j.failed)
		}
		// These repeat the ring's first copy, so that the test need not stop to copy in want.
		for range 2 {
			j.submit(0, sdma.Slot{{Op: sdma.Copy, Dst: base + 2*unit, Src: base + unit, Bytes: unit}})
		}
		j.set(0, 0, 2*round+1)
		j.check()
	}
}

func TestMoreStoresThanOneDriverCallTakes(t *testing.T) {
	j := newJob(t, nvidiaGPUs(t)[0], 1, 4096)
	require.Equal(t, proxy.Counts{DriverCalls: 2, Batches: 1, MostRings: 1}, j.heldWhole(1, func() {
		for word := range 300 {
			j.set(0, 8*word, rand.Uint64())
		}
	}))
}

// The first ring of a sweep has 64 MiB waiting, and the two others a segment each.
func TestLongCopiesGoInBoundedBatchesOfTheirOwn(t *testing.T) {
	const long, packets = abi.MaxCopyBytes, 16
	j := newJob(t, nvidiaGPUs(t)[0], 3, (packets+2)*long)
	file, memory := share(t, int(drain.LogBytes(1000)))
	log := drain.NewLog(memory)
	require.NoError(t, j.Record(j.place, file))
	counts := j.heldWhole(4+1, func() {
		log.Take()
		for i := range packets {
			j.copy(1, (i+2)*long, long, long)
		}
		j.copy(2, 0, segment, segment)
		j.copy(0, 2*segment, segment, segment)
	})
	require.Equal(t, 4+1, counts.Batches)
	require.Equal(t, 2, counts.MostRings)
	bytes := map[int64][]int64{}
	transfers, _ := log.Take()
	for _, transfer := range transfers {
		bytes[transfer.Ring] = append(bytes[transfer.Ring], transfer.Bytes)
	}
	require.Equal(t, map[int64][]int64{0: {segment}, 1: slices.Repeat([]int64{4 * long}, 4), 2: {segment}}, bytes)
}

func TestJobsShareOneProxyWhichEndsWithTheLast(t *testing.T) {
	device := nvidiaGPUs(t)[0]
	stays := newJob(t, device, 8, 4<<20)
	pid := ProxyPID(t)
	mappings := func() int {
		return strings.Count(string(Must(os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid)))(t)), "test (deleted)")
	}
	before := mappings()
	require.Positive(t, before)
	for range 3 {
		leaves := newJob(t, device, 8, 4<<20)
		require.Equal(t, pid, ProxyPID(t))
		stays.decode(segment)
		leaves.decode(segment)
		require.NoError(t, leaves.Close())
		Same(t, leaves.want, leaves.memory, "the memory of a job that has closed")
		require.ErrorContains(t, leaves.UnregisterDevice(base), "closed")
		stays.check()
	}
	require.Equal(t, before, mappings(), "mappings in the proxy")
	require.NoError(t, stays.Close())
	require.Empty(t, ProxyPIDs(t))
	require.Empty(t, stays.failed)
}

func TestABadPacketStopsOnlyItsOwnJob(t *testing.T) {
	device := nvidiaGPUs(t)[0]
	good := newJob(t, device, 8, 4<<20)
	for cause, packet := range map[string]sdma.Packet{
		"outside the memory": {Op: sdma.Copy, Dst: base + 1<<20, Src: base, Bytes: 64}, // though the other job has such an address
		"cannot add":         {Op: sdma.Add, Dst: base, Value: 1},
	} {
		bad := newJob(t, device, 2, 4096)
		held(t, func() {
			good.decode(segment)
			bad.submit(1, sdma.Slot{packet})
		})
		require.ErrorContains(t, failure(t, bad.failed), cause)
		require.ErrorContains(t, bad.UnregisterDevice(base), cause)
		good.check()
		require.NoError(t, bad.Close())
		good.decode(segment / 2)
		good.check()
	}
}

func failure(t *testing.T, failed chan error) error {
	require.Eventually(t, func() bool { return len(failed) > 0 }, 20*time.Second, time.Millisecond)
	return <-failed
}

func TestALostProxyFailsItsJobsAndTheNextGetsAnother(t *testing.T) {
	device := nvidiaGPUs(t)[0]
	lost := []*job{newJob(t, device, 1, 4096), newJob(t, device, 1, 4096)}
	require.NoError(t, syscall.Kill(ProxyPID(t), syscall.SIGKILL))
	for _, j := range lost {
		require.ErrorContains(t, failure(t, j.failed), "process ended")
	}
	next := newJob(t, device, 8, 4<<20)
	for _, j := range lost {
		require.NoError(t, j.Close())
	}
	next.decode(segment)
	next.check()
}

// The variable changes after this process's driver has read it.
func TestTheProxyFindsItsGPUWhateverIsVisible(t *testing.T) {
	devices := nvidiaGPUs(t)
	last := devices[len(devices)-1]
	for _, visible := range []string{fmt.Sprint(last.Ordinal), "0", ""} {
		t.Setenv("CUDA_VISIBLE_DEVICES", visible)
		j := newJob(t, last, 8, 4<<20)
		j.decode(segment)
		j.check()
		require.NoError(t, j.Close())
	}
}
