package main

import (
	"fmt"

	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/size"
	"github.com/moeshmem/moeshmem/shmem"
)

const figuresHeading = "From\tTo\tPath\tQueue\tLatency\tPackets\tStores\tPacking\tCrossover\tFor collectives"

// measureLinks returns a row for each of the PE's links. One PE measures at a time, since
// links may share a wire. It overwrites the heap, so it must come before any other use.
func measureLinks(pe *shmem.PE) (rows []string, err error) {
	own, peers := endpoint.Of(pe), peersOf(pe)
	shares := 0
	for _, link := range own.Info().Links {
		if link.Path == endpoint.CopyEngine {
			shares++
		}
	}
	for turn := range pe.Size() {
		for _, peer := range peers {
			if turn == pe.Rank() {
				link := own.Info().Links[peer]
				if link.Path == endpoint.CopyEngine {
					if link.Figures, err = endpoint.Measure(own, peer); err != nil {
						return nil, err
					}
				}
				rows = append(rows, fmt.Sprintf("PE %d\tPE %d\t%s", pe.Rank(), peer, describeFigures(link, shares)))
			}
		}
		if err := pe.Barrier(); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// describeFigures returns the columns from Path on. A collective would send so many shares as packets.
func describeFigures(link endpoint.Link, shares int) string {
	path := [...]string{endpoint.Stores: "stores", endpoint.CopyEngine: "copy engine", endpoint.Network: "network"}[link.Path]
	queue := [...]string{endpoint.NoQueue: "none", endpoint.ProxyQueue: "proxy", endpoint.HardwareQueue: "hardware"}[link.Queue]
	figures := "-\t-\t-\t-"
	if link.Latency != 0 {
		figures = fmt.Sprintf("%.1f µs\t%.1f GB/s\t%.1f GB/s\t%.1f GB/s",
			link.Latency.Seconds()*1e6, link.PacketRate/1e9, link.StoreRate/1e9, link.PackRate/1e9)
	}
	length := func(bytes int64) string {
		if bytes == endpoint.Never {
			return "never"
		}
		return size.Format(bytes)
	}
	return fmt.Sprintf("%s\t%s\t%s\t%s\t%s", path, queue, figures, length(link.Crossover), length(link.LeastShare(shares)))
}
