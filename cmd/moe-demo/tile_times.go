package main

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/tools/oracle"
	"github.com/moeshmem/moeshmem/internal/tools/peutil"
	"github.com/moeshmem/moeshmem/internal/tools/workload"
	"github.com/moeshmem/moeshmem/shmem"
)

// tileTimes is what the experts record of a tile, by their device's clock. It is TileTimes in src/experts.cpp.
type tileTimes struct {
	// The tile was last seen to be missing at Missing, which is 0 if it never was, and first seen in place at Arrived.
	Missing, Arrived int64
	// A part's results are written between these, and then it signals.
	Begin, End [tileParts]int64
}

const tileTimesBytes = int64(unsafe.Sizeof(tileTimes{}))

// tileWatch records the times of the CPU's experts. A goroutine that only watched might get no core, so the experts
// look for arrivals between their rows. It is nil unless the step is recorded.
type tileWatch struct {
	times   []tileTimes
	pending []atomic.Uint32

	mu      sync.Mutex // guards the rest, and Missing and Arrived
	missing int        // the first tile that has not been seen in place
}

func (w *worker) newTileWatch(tiles int) *tileWatch {
	if w.tileClock.Len() == 0 {
		return nil
	}
	first := *shm.At[*atomic.Uint32](shmem.View[byte](w.received.Tiles)[unsafe.Offsetof(abi.RowTiles{}.Pending):])
	return &tileWatch{times: shm.View[tileTimes](shmem.View[byte](w.tileClock))[:tiles], pending: unsafe.Slice(first, tiles)}
}

func (t *tileWatch) look() {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for ; t.missing < len(t.times); t.missing++ {
		before := drain.Now()
		if t.pending[t.missing].Load() != 0 { // pairs with the exchange's updates
			t.times[t.missing].Missing = before
			return
		}
		t.times[t.missing].Arrived = drain.Now()
	}
}

func (t *tileWatch) begin(tile int) {
	if t.look(); t != nil {
		stampAll(&t.times[tile].Begin)
	}
}

func (t *tileWatch) end(tile int) {
	if t != nil {
		stampAll(&t.times[tile].End)
	}
}

func stampAll(parts *[tileParts]int64) {
	now := drain.Now()
	for part := range parts {
		parts[part] = now
	}
}

// tileLife is a tile's way through a PE, on the scale of drain.Now.
type tileLife struct {
	oracle.Block
	missing, arrived, begun, computed, sent int64
	// untimed says that no clock saw some of its results leave. They stayed in the batch for the combine to move, or
	// hardware copied them.
	untimed bool
}

// tileLives reads the recorded step's times. Results that go by stores have been sent once they are computed.
func (w *worker) tileLives() ([]tileLife, error) {
	tiles, offset := w.oracle.RowTiles(), w.recorder.clock.offset
	recorded, err := peutil.Download[byte](w.pe, w.tileClock.Slice(0, int64(len(tiles))*tileTimesBytes))
	returns, returnsErr := w.returnAddresses()
	if err = cmp.Or(err, returnsErr); err != nil {
		return nil, err
	}
	inResults := func(address uint64) bool {
		return address-w.received.Results.Address() < uint64(w.received.Results.Len())
	}
	lives := make([]tileLife, len(tiles))
	for i, t := range shm.View[tileTimes](recorded) {
		begun, computed := slices.Min(t.Begin[:]), slices.Max(t.End[:])
		// The wait of a part that began is a sighting too, and may be the first.
		arrived := min(cmp.Or(t.Arrived, begun), begun)
		lives[i] = tileLife{
			Block: tiles[i], arrived: offset + arrived, begun: offset + begun, computed: offset + computed, sent: offset + computed,
			untimed: slices.ContainsFunc(returns[tiles[i].FirstRow:][:len(tiles[i].Tokens)], inResults),
		}
		if t.Missing != 0 {
			lives[i].missing = offset + t.Missing
		}
	}
	return lives, nil
}

// returnAddresses copies those of the last batch's rows to the host.
func (w *worker) returnAddresses() ([]uint64, error) {
	returns, tiles := make([]uint64, w.received.Capacity), make([]abi.RowTiles, 1)
	if w.pe.Device() == nil {
		for row := range returns {
			returns[row] = shmem.HostBuffer(w.received.ReturnAddress(row)).Address()
		}
		return returns, nil
	}
	if err := w.pe.Copy(shmem.HostBuffer(shm.Bytes(tiles)), w.received.Tiles); err != nil {
		return nil, err
	}
	return returns, w.pe.Copy(shmem.HostBuffer(returns), shmem.DeviceBuffer(hip.Ptr(tiles[0].Returns), 8*int64(len(returns))))
}

// addPackets delays each tile's sending to the end of the last copy that has any of its results. A ring carries the
// dispatch's bytes, and then a peer's results in the order of the tiles.
func (w *worker) addPackets(lives []tileLife, transfers []drain.Transfer, ofDispatch, ofStep []shmem.Traffic) {
	for peer := range w.pes {
		first, count := workload.Share(w.batch.routed.Tokens, peer, w.pes)
		copies := slices.DeleteFunc(slices.Clone(transfers), func(t drain.Transfer) bool { return t.Ring != int64(peer) })
		needed := int64(ofDispatch[peer].PacketBytes)
		if int64(ofStep[peer].PacketBytes) <= needed {
			continue
		}
		var copied, end int64
		for i := range lives {
			from, _ := slices.BinarySearch(lives[i].Tokens, int32(first))
			to, _ := slices.BinarySearch(lives[i].Tokens, int32(first+count))
			for needed += w.rowBytes(to - from); copied < needed && len(copies) > 0; copies = copies[1:] {
				copied, end = copied+copies[0].Bytes, max(end, copies[0].End)
			}
			if to > from {
				lives[i].sent, lives[i].untimed = max(lives[i].sent, end), lives[i].untimed || copied < needed
			}
		}
	}
}

// overlapSummary counts the tiles of a recorded step.
type overlapSummary struct {
	Tiles int `json:"tiles"`
	// BegunEarly were begun while another tile of their PE was still missing.
	BegunEarly int `json:"begun_early"`
	// SentEarly had been sent before their PE's last tile was computed.
	SentEarly int `json:"sent_early"`
}

func (s *overlapSummary) add(other overlapSummary) {
	s.Tiles, s.BegunEarly, s.SentEarly = s.Tiles+other.Tiles, s.BegunEarly+other.BegunEarly, s.SentEarly+other.SentEarly
}

func summarizeTiles(lives []tileLife) overlapSummary {
	var lastMissing, lastComputed int64
	for _, l := range lives {
		lastMissing, lastComputed = max(lastMissing, l.missing), max(lastComputed, l.computed)
	}
	s := overlapSummary{Tiles: len(lives)}
	for _, l := range lives {
		if l.begun < lastMissing {
			s.BegunEarly++
		}
		if !l.untimed && l.sent < lastComputed {
			s.SentEarly++
		}
	}
	return s
}

// tileSpans draws the tiles. Those that were computed at the same time take different tracks.
func tileSpans(lives []tileLife) []span {
	var arrivals, work, departures []span
	for i, l := range lives {
		s := span{Name: fmt.Sprint("tile ", i), Args: map[string]any{"tile": i, "expert": l.Producer, "rows": len(l.Tokens)}}
		arrivals = append(arrivals, s.at(arrivedKind, "tiles arrived", l.arrived, l.arrived))
		work = append(work, s.at(computedKind, "", l.begun, l.computed))
		if !l.untimed {
			departures = append(departures, s.at(sentKind, "tiles sent", l.sent, l.sent))
		}
	}
	slices.SortStableFunc(work, func(a, b span) int { return cmp.Compare(a.Begin, b.Begin) })
	var ends []int64
	for i, s := range work {
		track := slices.IndexFunc(ends, func(end int64) bool { return end <= s.Begin })
		if track < 0 {
			track, ends = len(ends), append(ends, 0)
		}
		ends[track], work[i].Track = s.End, fmt.Sprint("tiles computed ", track+1)
	}
	return slices.Concat(arrivals, work, departures)
}
