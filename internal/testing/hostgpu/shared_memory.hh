// A workgroup's shared memory is this library's thread-local storage.
#pragma once

#include "kernel.hh"

namespace hostgpu {

// This overwrites the library's own thread-local variables too, so set them afterwards.
void poison_thread_locals(u32 dynamic_bytes);

// Dynamic shared memory counts only as far as the running launch asked for it.
bool is_shared(const void* at, u64 bytes);

void check_shared_overrun(u32 dynamic_bytes);

}  // namespace hostgpu
