// Package tenancy tells the GPU runtime, before it starts, how this process will use it.
package tenancy

import "sync/atomic"

// OnePE is set by a process that is one PE of a job. It needs no more hardware
// queues than the driver's default, and many such processes would run out of them.
var OnePE atomic.Bool
