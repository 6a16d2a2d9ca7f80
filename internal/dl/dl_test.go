package dl

import (
	"fmt"
	"os"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

// Collections stop the callers between their foreign calls, and the callers then resume on other threads.
func TestAnAbsentLibraryIsKnownAsSuchOnABusyScheduler(t *testing.T) {
	var callers sync.WaitGroup
	for caller := range 16 {
		callers.Go(func() {
			for round := range 300 {
				_, err := Open(fmt.Sprintf("libabsent%d.so", caller))
				if !assert.ErrorIs(t, err, os.ErrNotExist) {
					return
				}
				if round%50 == 0 {
					runtime.GC()
				}
			}
		})
	}
	callers.Wait()
}
