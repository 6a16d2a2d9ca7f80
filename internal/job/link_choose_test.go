package job

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
)

// A and B have NVLink, both reach C over PCIe, and nothing reaches D.
func madeUpMachine(from, to string) (access, error) {
	switch pair := from + to; {
	case strings.Contains(pair, "D"):
		return noAccess, nil
	case strings.Contains(pair, "C"):
		return accessWithoutAtomics, nil
	}
	return fullAccess, nil
}

func TestEachLinkTakesItsPath(t *testing.T) {
	const threshold = 4096
	type links = []endpoint.Link
	stores := func(a endpoint.Atomics) endpoint.Link {
		return endpoint.Link{Atomics: a, Threshold: endpoint.Never, Crossover: endpoint.Never}
	}
	packets := func(a endpoint.Atomics) endpoint.Link {
		return endpoint.Link{Path: endpoint.CopyEngine, Queue: endpoint.ProxyQueue, Atomics: a, Threshold: threshold, Crossover: threshold}
	}
	const yes, no = endpoint.NativeAtomics, endpoint.NoAtomics
	gpus := []string{"A", "A", "B", "C"}
	for name, c := range map[string]struct {
		settings Settings
		gpus     []string
		me       int
		want     links
	}{
		"packets serve other GPUs alone": {Settings{SDMA: "auto"}, gpus, 0, links{stores(yes), stores(yes), packets(yes), packets(no)}},
		"the other end agrees":           {Settings{SDMA: "auto"}, gpus, 3, links{packets(no), packets(no), packets(no), stores(yes)}},
		"on":                             {Settings{SDMA: "on"}, gpus, 0, links{stores(yes), stores(yes), packets(yes), packets(no)}},
		"always":                         {Settings{SDMA: "always"}, gpus, 2, links{packets(yes), packets(yes), packets(yes), packets(no)}},
		"off":                            {Settings{SDMA: "off"}, gpus, 2, links{stores(yes), stores(yes), stores(yes), stores(no)}},
		"a host heap needs no peers":     {Settings{SDMA: "auto", HostHeap: true}, []string{"A", "D"}, 0, links{packets(no), packets(no)}},
		"a host heap with one GPU":       {Settings{SDMA: "auto", HostHeap: true}, []string{"A"}, 0, links{packets(endpoint.UnprovenAtomics)}},
		"CPU":                            {Settings{SDMA: "auto", HostHeap: true}, make([]string, 3), 1, links{packets(yes), stores(yes), packets(yes)}},
	} {
		c.settings.Threshold = threshold
		got, err := chooseLinks(c.settings, c.me, control.Machine{First: 0, Count: len(c.gpus)}, c.gpus, endpoint.ProxyQueue, madeUpMachine)
		require.NoError(t, err, name)
		require.Equal(t, c.want, got, name)
	}
	auto := Settings{SDMA: "auto", Threshold: threshold}
	_, err := chooseLinks(auto, 0, control.Machine{First: 0, Count: 3}, []string{"A", "B", "D"}, endpoint.ProxyQueue, madeUpMachine)
	require.ErrorContains(t, err, "PE 0 has no peer access to that of PE 2")
	got, err := chooseLinks(auto, 1, control.Machine{First: 1, Count: 2}, []string{"D", "A", "B"}, endpoint.ProxyQueue, madeUpMachine)
	require.NoError(t, err, "another machine's GPU needs no peer access")
	require.Equal(t, links{{Path: endpoint.Network, Queue: endpoint.ProxyQueue}, stores(yes), packets(yes)}, got)
}
