package proxy

import (
	"errors"

	"github.com/moeshmem/moeshmem/hip"
)

// A process has 8 hardware queues by default, and more streams than that would wait for each other.
const (
	// With two streams for short traffic, one PE's copies run while another's flags are stored.
	shortStreams = 2
	longStreams  = 6
)

// streams are the proxy's streams, which it assigns to PEs and rings in rotation.
type streams struct {
	device *hip.Device
	all    [shortStreams + longStreams]hip.Stream

	shortUses, longUses int
}

func newStreams(device *hip.Device) (s streams, err error) {
	s.device = device
	for i := 0; i < len(s.all) && err == nil; i++ {
		s.all[i], err = device.NewStream()
	}
	return s, err
}

func (s *streams) nextShort() hip.Stream {
	s.shortUses++
	return s.all[s.shortUses%shortStreams]
}

func (s *streams) nextLong() hip.Stream {
	s.longUses++
	return s.all[shortStreams+s.longUses%longStreams]
}

func (s *streams) sync() (err error) {
	for _, stream := range s.all {
		err = errors.Join(err, s.device.Sync(stream))
	}
	return err
}

// check fails once the GPU's context is lost, after which no read pointer moves.
func (s *streams) check() error {
	_, err := s.device.Busy(s.all[0])
	return err
}
