package endpoint

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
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
	stores := func(a Atomics) Link { return Link{Atomics: a, Threshold: Never, Crossover: Never} }
	engine := func(a Atomics) Link {
		return Link{Path: CopyEngine, Queue: ProxyQueue, Atomics: a, Threshold: threshold, Crossover: threshold}
	}
	const yes, no = NativeAtomics, NoAtomics
	gpus := []string{"A", "A", "B", "C"}
	for name, c := range map[string]struct {
		settings Settings
		gpus     []string
		me       int
		want     []Link
	}{
		"engines serve other GPUs alone": {Settings{SDMA: "auto"}, gpus, 0, []Link{stores(yes), stores(yes), engine(yes), engine(no)}},
		"the other end agrees":           {Settings{SDMA: "auto"}, gpus, 3, []Link{engine(no), engine(no), engine(no), stores(yes)}},
		"on":                             {Settings{SDMA: "on"}, gpus, 0, []Link{stores(yes), stores(yes), engine(yes), engine(no)}},
		"always":                         {Settings{SDMA: "always"}, gpus, 2, []Link{engine(yes), engine(yes), engine(yes), engine(no)}},
		"off":                            {Settings{SDMA: "off"}, gpus, 2, []Link{stores(yes), stores(yes), stores(yes), stores(no)}},
		"a host heap needs no peers":     {Settings{SDMA: "auto", HostHeap: true}, []string{"A", "D"}, 0, []Link{engine(no), engine(no)}},
		"a host heap with one GPU":       {Settings{SDMA: "auto", HostHeap: true}, []string{"A"}, 0, []Link{engine(UnprovenAtomics)}},
		"CPU":                            {Settings{SDMA: "auto", HostHeap: true}, make([]string, 3), 1, []Link{engine(yes), stores(yes), engine(yes)}},
	} {
		c.settings.Threshold = threshold
		links, err := chooseLinks(c.settings, c.me, Machine{0, len(c.gpus)}, c.gpus, ProxyQueue, madeUpMachine)
		require.NoError(t, err, name)
		require.Equal(t, c.want, links, name)
	}
	auto := Settings{SDMA: "auto", Threshold: threshold}
	_, err := chooseLinks(auto, 0, Machine{0, 3}, []string{"A", "B", "D"}, ProxyQueue, madeUpMachine)
	require.ErrorContains(t, err, "PE 0 has no peer access to that of PE 2")
	links, err := chooseLinks(auto, 1, Machine{1, 2}, []string{"D", "A", "B"}, ProxyQueue, madeUpMachine)
	require.NoError(t, err, "another machine's GPU needs no peer access")
	require.Equal(t, []Link{{Path: Network, Queue: ProxyQueue}, stores(yes), engine(yes)}, links)
}
