// A kernel's fault ends the process with a message, and its trap fails the context.
#pragma once

namespace hostgpu {

class Workgroup;

[[noreturn, gnu::format(printf, 1, 2)]] void die(const char* format, ...);

// Names the workgroup that the calling OS thread runs, or none.
void attribute_faults_to(const Workgroup* workgroup);

// As on CUDA, a trap fails its GPU's context for good. The kernels that run there end, queued work
// is dropped, and every later call returns an error.
void fail_context(int gpu);
bool context_failed(int gpu);

}  // namespace hostgpu
