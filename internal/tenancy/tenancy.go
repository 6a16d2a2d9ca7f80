// Package tenancy tells the GPU runtime, before it starts, how this process will use it.
package tenancy

import "sync/atomic"

// FewQueues is set by a process that is one PE of a job, or an engine. It needs no more hardware
// queues than its environment gives it, and many such processes would run out of them.
var FewQueues atomic.Bool

// ProxiesOnOurCore counts this process's proxies if it is bound to one core, which they then share with it.
var ProxiesOnOurCore atomic.Int32
