package proxy

import (
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/netproxy"
)

// pollers has the network proxies that are threads of this process, by their GPU. One goroutine polls all of a GPU's,
// since an engine opens several PEs there, and each goroutine takes a core.
var pollers = struct {
	sync.Mutex
	byGPU map[*hip.Device][]*netproxy.Polled // a list is replaced, and never changed
}{byGPU: map[*hip.Device][]*netproxy.Polled{}}

// Poll keeps a network proxy moving until stop is called, which also closes it.
func Poll(device *hip.Device, network *netproxy.Polled) (stop func()) {
	pollers.Lock()
	defer pollers.Unlock()
	others, running := pollers.byGPU[device]
	if pollers.byGPU[device] = append(slices.Clip(others), network); !running {
		go poll(device)
	}
	return func() {
		network.Close()
		pollers.Lock()
		defer pollers.Unlock()
		pollers.byGPU[device] = slices.DeleteFunc(slices.Clone(pollers.byGPU[device]), func(p *netproxy.Polled) bool { return p == network })
	}
}

// polledOn returns a GPU's network proxies. If there are none, its goroutine must end.
func polledOn(device *hip.Device) []*netproxy.Polled {
	pollers.Lock()
	defer pollers.Unlock()
	all := pollers.byGPU[device]
	if len(all) == 0 {
		delete(pollers.byGPU, device)
	}
	return all
}

func poll(device *hip.Device) {
	const sweepsPerGosched = 64
	// Unlike newPacer, this leaves the scheduling of the application's threads alone.
	pace := pacer{start: time.Now(), oneCore: isBoundToOneCore(0)}
	if pace.oneCore {
		defer hip.YieldInSync()()
	}
	for sweep := 1; ; sweep++ {
		all, worked := polledOn(device), false
		if len(all) == 0 {
			return
		}
		for _, network := range all {
			worked = network.Poll() || worked
		}
		if pace.rest(worked, true); sweep%sweepsPerGosched == 0 {
			runtime.Gosched() // the PEs may be goroutines, with no other thread to run on
		}
	}
}
