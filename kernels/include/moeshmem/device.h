// The device-side one-sided API, in the manner of rocSHMEM. This is the one header that a kernel
// includes. It needs C++17, and workgroups that are one-dimensional and made of whole waves
// (warps).
//
// A call that moves bytes takes the group that issues it: Thread{}, Wave{}, Workgroup{} or
// TiledWorkgroup{tile}. One thread makes each other call. To name an object on another PE, pass the
// caller's own address of that symmetric object, and the PE's number. A call that returns false has
// reported the cause to the host, and the kernel should then return.
#pragma once

#include "moeshmem/atomic.h"
#include "moeshmem/private_context.h"
#include "moeshmem/put.h"
#include "moeshmem/team.h"
#include "moeshmem/typed.h"
#include "moeshmem/wait_until.h"
