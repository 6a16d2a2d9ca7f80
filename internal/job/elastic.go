package job

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/bootstrap"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
)

// This file has what the start of an elastic job adds: empty places, heaps that are files, and sockets that stay open.

// addEmptyPlaces extends the places of the launched PEs to the job's size. Split deals empty places as it does any. Without
// it they are on the job's only machine, or else they fill the last one and further ones to the size of the largest.
func (s *starter) addEmptyPlaces(places []bootstrap.Place, part func(pe int) string) ([]bootstrap.Place, error) {
	hosts, err := s.launch.Group.Hosts()
	machines, _, _ := runsOf(places)
	largest := slices.MaxFunc(machines, func(a, b control.Machine) int { return a.Count - b.Count }).Count
	for pe, count := len(places), machines[len(machines)-1].Count; pe < s.PEs; pe++ {
		place := places[pe-1]
		if count++; part(pe) != part(pe-1) || s.Split <= 1 && len(machines) > 1 && count > largest {
			if place.Name, count = fmt.Sprint("from ", pe), 1; !hosts.IsLoopback() {
				place.Host = place.Name
			}
		}
		places = append(places, place)
	}
	return places, err
}

// makeHeapFile makes a heap that any process of the machine can map, for as long as one of them has its file.
func (s *starter) makeHeapFile(device *hip.Device) (*os.File, error) {
	if s.HostHeap {
		return s.process.CreateFile("heap", abi.HeapReserve+s.HeapBytes)
	}
	memory, err := device.Reserve(abi.HeapReserve + s.HeapBytes)
	if err == nil && !memory.Coherent() {
		err = errors.Join(fmt.Errorf("%w: such memory is not coherent before ROCm 7.14", errors.ErrUnsupported), memory.Free())
	}
	if err != nil {
		return nil, err
	}
	var file *os.File
	if err = memory.Create(); err == nil {
		if file, err = memory.Export(); err == nil {
			s.process.OnClose(file.Close)
		}
	}
	return file, errors.Join(err, memory.Free())
}

// deviceOfEmptyPlace guesses the GPU that a joiner of this local rank will have, given those of the host's PEs. A single
// entry of Devices may be only this process's own, as Python's is, so it counts only if PEs are seen to share it.
func (s *starter) deviceOfEmptyPlace(localRank int, taken []string) (*hip.Device, error) {
	ordinals := s.Devices
	if shared := len(taken) > 1 && len(slices.Compact(slices.Clone(taken))) == 1; len(ordinals) == 1 && !shared {
		ordinals = nil
	}
	devices, err := DevicesFor(ordinals, localRank, 1, true)
	if err != nil {
		return nil, err
	}
	return devices[0], nil
}

// fillEmptyPlaces gives each empty place of this host a GPU, and each of this machine a heap. The first PE there decides.
func (s *starter) fillEmptyPlaces(ctx context.Context) error {
	p, launched := s.pes[0], s.launch.Size
	ids, taken := map[int]endpoint.PeerID{}, []string(nil)
	for pe, place := range s.places {
		switch {
		case s.Backend == "cpu" || place.Host != s.places[p.Me].Host:
		case pe < launched:
			taken = append(taken, s.peers[pe].GPU)
		case p.Me == p.Home.First:
			device, err := s.deviceOfEmptyPlace(len(taken)+len(ids), taken)
			if err != nil {
				return err
			}
			ids[pe] = s.identify(device)
		}
	}
	all, err := bootstrap.GatherJSON(ctx, s.launch.Group, ids)
	if err != nil {
		return err
	}
	for pe := launched; pe < s.PEs; pe++ {
		for _, theirs := range all {
			if id, found := theirs[pe]; found {
				s.peers[pe].PeerID = id
			}
		}
		if !p.Near(pe) {
			continue
		}
		var mine bootstrap.Message
		if p.Me == p.Home.First {
			file, err := s.makeHeapFile(deviceByUUID(s.peers[pe].GPU))
			if err != nil {
				return s.heapError(err)
			}
			mine.Files = []*os.File{file}
		}
		messages, err := s.gatherNear(ctx, mine)
		if err != nil {
			return err
		}
		if len(messages[0].Files) != 1 {
			return fmt.Errorf("shmem: PE %d sent no heap for place %d: run one version everywhere", p.Home.First, pe)
		}
		s.peers[pe].File = messages[0].Files[0]
	}
	return nil
}

// beginElastic takes this PE's place as the job starts, and learns where the others listen.
func (s *starter) beginElastic(ctx context.Context, controlFile *os.File) error {
	hosts, err := s.launch.Group.Hosts()
	if err != nil {
		return err
	}
	e := s.newElastic(caller{bootstrap.RunningJob(s.launch.Identity, s.Machine), s.launch.Rank, s.Build}, hosts)
	if s.elastic, err = e, e.listen(ctx); err == nil {
		err = e.holdPlace(ctx, controlFile)
	}
	if err != nil {
		return err
	}
	var empty abi.PESet
	for pe := s.launch.Size; pe < s.PEs; pe++ {
		empty.Add(pe)
	}
	e.pe.BeginWithout(empty)
	all, err := bootstrap.GatherJSON(ctx, s.launch.Group, e.listener.Addresses)
	for pe, addresses := range all {
		e.pe.NoteContact(pe, control.Contact{Since: 1, Addresses: addresses})
	}
	return err
}
