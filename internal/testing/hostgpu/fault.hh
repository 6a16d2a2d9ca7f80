// What follows when a kernel does wrong: a message that ends the process, or a failed context.
#pragma once

namespace hostgpu {

class Workgroup;

[[noreturn, gnu::format(printf, 1, 2)]] void die(const char* format, ...);

// Names the workgroup that the calling OS thread runs, or none.
void blame_faults_on(const Workgroup* workgroup);

// As on CUDA, a trap fails its GPU's context for good. The kernels that run there end, queued work
// is dropped, and every later call returns an error.
void fail_context(int gpu);
bool context_failed(int gpu);

}  // namespace hostgpu
