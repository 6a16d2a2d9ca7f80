package testenv

import (
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/testing/need"
	"github.com/moeshmem/moeshmem/shmem"
)

// Traits describe a case to the selections. Some come from its test's Label, and some from its target.
type Traits uint

// The traits that a test can give itself.
const (
	Core  Traits = 1 << iota // covers much, so it runs on more targets than others do when time is short
	Tiny                     // moves so few bytes that AMD's emulator can run it
	Slow                     // mostly waits or starts processes, so it learns little from a second wave size
	Large                    // takes minutes under a sanitizer, or measures memory that a sanitizer adds to
	Traps                    // makes a kernel trap, which disturbs other processes on the GPU

	onGPU
	multinode
	alwaysPackets
	optionalProxy // needs a proxy process, which takes a second to start, and its test has a simpler GPU target
)

// A rule matches the cases that have all the traits of with and none of without.
type rule struct{ with, without Traits }

// selections are the values of MOESHMEM_TEST_SELECT. A case runs if any rule matches it.
var selections = map[string][]rule{
	"":          {{}},
	"cpu":       {{without: onGPU}},
	"gpu":       {{with: onGPU}},
	"race":      {{without: Large}},
	"core":      {{onGPU | Core, Large}},
	"quick":     {{onGPU, Large | Slow}},
	"tiny":      {{onGPU | Tiny, Large}},
	"large":     {{with: onGPU | Large}},
	"traps":     {{with: onGPU | Traps, without: multinode}},
	"multinode": {{onGPU | multinode, Large}},
	// These are for make validate-node, which runs "traps" alone afterwards.
	"short": {{with: onGPU | Core}, {onGPU, optionalProxy | Traps}},
	"long":  {{onGPU, Traps}},
	// These are for the stand-in driver under AddressSanitizer, with NVIDIA's and with AMD's wave size.
	"checked32": {{onGPU | Core, Large}, {onGPU, Large | alwaysPackets | multinode}},
	"checked64": {{onGPU | Core, Large | Slow | optionalProxy | multinode}},
	// This is for AMD's wave size without the checks, which are several times slower.
	"wave64": {{onGPU | Core, Large | Slow | alwaysPackets}, {onGPU, Large | Slow | alwaysPackets | multinode}},
}

var labels sync.Map // from the name of a top-level test to its Traits

// Label gives a top-level test its traits, and skips it if the selection has no such test on any target.
func Label(t *testing.T, traits Traits) {
	t.Helper()
	labels.Store(t.Name(), traits)
	need.Selected(t, selected(t, 0) || selected(t, onGPU) || selected(t, onGPU|multinode))
}

// selected reports whether the calling test runs on a target that has the given traits.
func selected(t *testing.T, traits Traits) bool {
	rules, known := selections[os.Getenv("MOESHMEM_TEST_SELECT")]
	require.True(t, known, "MOESHMEM_TEST_SELECT is not a name in testenv's selections")
	test, _, _ := strings.Cut(t.Name(), "/")
	if label, has := labels.Load(test); has {
		traits |= label.(Traits)
	}
	for _, r := range rules {
		if traits&r.with == r.with && traits&r.without == 0 {
			return true
		}
	}
	return false
}

// Each runs test as a subtest for each target that is selected and that this machine's GPUs support.
func Each(t *testing.T, targets []Target, test func(t *testing.T, target Target)) {
	var simplest *Target // the GPU target that a short run keeps
	for i, target := range targets {
		if target.Config.Backend == shmem.GPU && (simplest == nil || !target.usesProxy()) {
			simplest = &targets[i]
		}
	}
	none := true
	for i, target := range targets {
		var traits Traits
		for trait, has := range map[Traits]bool{
			onGPU:         target.Config.Backend == shmem.GPU,
			multinode:     target.Config.Split > 1,
			alwaysPackets: target.Config.SDMA == shmem.SDMAAlways,
			optionalProxy: target.usesProxy() && simplest != &targets[i],
		} {
			if has {
				traits |= trait
			}
		}
		if selected(t, traits) && target.supported() {
			t.Run(target.Name, func(t *testing.T) { test(t, target.onThisMachine(t)) })
			none = false
		}
	}
	if none {
		t.Log("no target is selected") // make validate-node then counts no pass
	}
}
