// Ending the process with a message that says which kernel did wrong.
#pragma once

namespace hostgpu {

class Workgroup;

[[noreturn, gnu::format(printf, 1, 2)]] void die(const char* format, ...);

// Names the workgroup that the calling OS thread runs, or none.
void blame_faults_on(const Workgroup* workgroup);

}  // namespace hostgpu
