package job

import (
	"context"
	"fmt"
	"os"
)

// chooseNetwork has this process's PEs listen only where the job's other hosts reach them.
func (s *starter) chooseNetwork() error {
	switch {
	case s.process.HostPEs == s.PEs:
	case s.elastic != nil:
		s.pes[0].ListenAt = s.elastic.hosts.Bind
	default:
		hosts, err := s.launch.Group.Hosts()
		s.pes[0].ListenAt = hosts.Bind
		return err
	}
	return nil
}

// connectProxies has each PE of this process connect to every remote PE, and waits for the answers.
func (s *starter) connectProxies(ctx context.Context) (err error) {
	if !s.process.Multinode() {
		return nil
	}
	addresses := make([][]byte, len(s.pes))
	for i, pe := range s.pes {
		if addresses[i], err = pe.Network.Address(); err != nil {
			return fmt.Errorf("shmem: %w", err)
		}
	}
	if s.launch != nil {
		addresses, err = s.launch.Group.GatherBytes(ctx, addresses[0])
	}
	for _, pe := range s.pes {
		for peer, address := range addresses {
			if pe.SetAddress(peer, address); err == nil && !pe.Near(peer) {
				err = pe.Network.Allow(peer, address)
			}
		}
	}
	// A connection that came before the peer's Allow would be tried again only after a second.
	if err == nil && s.launch != nil {
		_, err = s.launch.Group.GatherBytes(ctx, nil)
	}
	for _, pe := range s.pes {
		for peer, address := range addresses {
			if err == nil && !pe.Near(peer) {
				err = pe.Network.Connect(peer, address)
			}
		}
	}
	for _, pe := range s.pes {
		if err == nil {
			err = pe.AwaitNetwork(ctx)
		}
	}
	if err != nil {
		return err
	}
	return s.reportNetwork(ctx)
}

// reportNetwork logs every remote link, and warns once of each reason why some are slower than the user may expect.
func (s *starter) reportNetwork(ctx context.Context) error {
	warned := map[string]bool{"": true}
	for i, pe := range s.pes {
		report, err := pe.Network.Report()
		if err != nil {
			return fmt.Errorf("shmem: %w", err)
		}
		if report.AddedTCP && i == 0 {
			s.warn(ctx, "moeshmem: UCX_TLS leaves no network that this PE can use, so it uses TCP", "pe", pe.Me, "UCX_TLS", os.Getenv("UCX_TLS"))
		}
		for _, link := range report.Links {
			facts := []any{"pe", pe.Me, "peer", link.PE, "ucx", report.UCX, "transports", link.Transports, "rma", link.RMA}
			why := link.WhyNoGPUDirect
			if report.OnGPU {
				facts = append(facts, "gpudirect", why == "", "put_flags", link.PutFlags)
			}
			if s.Log.Info("network link", facts...); !warned[why] {
				warned[why] = true
				s.warn(ctx, "moeshmem: GPU data for other machines goes through host memory, which is slow", append(facts, "why", why)...)
			}
		}
	}
	return nil
}
