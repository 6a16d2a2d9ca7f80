package endpoint

import "testing"

// OpenJob starts a job in this process until the test ends. Package job imports this one, so only an external
// test can call it, and open_test.go sets this. A GPU's heap is in host memory, unless the mode is always.
var OpenJob func(t testing.TB, backend, mode string, pes int, heapBytes, threshold int64) *Process

// JobMachines is how many machines OpenJob deals the PEs to.
var JobMachines = 1
