// Switching between stacks. swapcontext would make a system call each time.
#pragma once

namespace hostgpu {

// A suspended fiber is its stack pointer.
using Fiber = void*;

// stack_top is aligned to 16. entry never returns.
Fiber make_fiber(void* stack_top, void (*entry)());

extern "C" [[gnu::visibility("hidden")]] void hostgpu_switch_fiber(Fiber* from, Fiber to);

}  // namespace hostgpu
