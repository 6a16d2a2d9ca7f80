// The device-side one-sided API. This is the one header that a kernel includes.
//
// Calls that move bytes take the group that issues them: Thread{}, Wave{},
// Workgroup{} or TiledWorkgroup{tile}. The others are made by one thread.
// A remote address is the caller's own address of a symmetric object, with the
// PE beside it. A call that returns false has reported why to the host.
// Workgroups are one-dimensional, and whole waves. It needs C++17.
#pragma once

#include "moeshmem/atomic.h"
#include "moeshmem/private_context.h"
#include "moeshmem/put.h"
#include "moeshmem/team.h"
#include "moeshmem/typed.h"
#include "moeshmem/wait_until.h"
