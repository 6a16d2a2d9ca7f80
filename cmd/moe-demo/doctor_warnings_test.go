package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/rocm"
)

func TestDoctorWarnsOfLinksThatShareAnEngine(t *testing.T) {
	links := map[uint32]rocm.Link{1: {XGMI: true, Engine: 2}, 2: {XGMI: true, Engine: 4}, 3: {}, 4: {}}
	require.Empty(t, warnOfSharedEngines(5, rocm.Topology{Links: links}))
	links[5] = links[1]
	require.Regexp(t, "GPU 5: 3 xGMI links share 2 copy engines", warnOfSharedEngines(5, rocm.Topology{Links: links}))
}

func TestDoctorWarnsOfCopiesThatWaitForATimeSlice(t *testing.T) {
	link := endpoint.Link{Queue: endpoint.ProxyQueue, Figures: endpoint.Figures{Latency: 15 * time.Microsecond}}
	require.Empty(t, warnOfTimeSlices(0, 1, link))
	link.Latency = 2 * time.Millisecond
	require.Regexp(t, "from PE 0 to PE 1 takes 2ms.*MOESHMEM_SDMA=off", warnOfTimeSlices(0, 1, link))
}
