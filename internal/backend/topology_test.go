package backend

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
	gpus := []string{"A", "A", "B", "C"}
	for name, c := range map[string]struct {
		settings Settings
		gpus     []string
		me       int
		want     Links
	}{
		"engines serve other GPUs alone": {Settings{SDMA: "auto"}, gpus, 0, Links{Packets: 0b1100, Atomics: 0b0111, NoAdds: 0b1000}},
		"the far end agrees":             {Settings{SDMA: "auto"}, gpus, 3, Links{Packets: 0b0111, Atomics: 0b1000, NoAdds: 0b0111}},
		"always":                         {Settings{SDMA: "always"}, gpus, 2, Links{Packets: 0b1111, Atomics: 0b0111, NoAdds: 0b1000}},
		"off":                            {Settings{SDMA: "off"}, gpus, 2, Links{Atomics: 0b0111, NoAdds: 0b1000}},
		"a host heap needs no peers":     {Settings{SDMA: "auto", HostHeap: true}, []string{"A", "D"}, 0, Links{Packets: 0b11, NoAdds: 0b11}},
		"CPU":                            {Settings{SDMA: "auto", HostHeap: true}, make([]string, 3), 1, Links{Packets: 0b101, Atomics: 0b111}},
	} {
		links, err := chooseLinks(c.settings, c.me, Machine{0, len(c.gpus)}, c.gpus, madeUpMachine)
		require.NoError(t, err, name)
		require.Equal(t, c.want, links, name)
	}
	_, err := chooseLinks(Settings{SDMA: "auto"}, 0, Machine{0, 3}, []string{"A", "B", "D"}, madeUpMachine)
	require.ErrorContains(t, err, "PE 0 has no peer access to that of PE 2")
	links, err := chooseLinks(Settings{SDMA: "auto"}, 1, Machine{1, 2}, []string{"D", "A", "B"}, madeUpMachine)
	require.NoError(t, err, "another machine's GPU needs no peer access")
	require.Equal(t, Links{Packets: 0b10, Atomics: 0b11}, links)
}
