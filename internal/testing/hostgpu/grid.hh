// Runs a launch's workgroups, each on an OS thread of its own.
#pragma once

#include "workgroup.hh"

namespace hostgpu {

// Returns when all have ended. At most kUnits of them run at once.
void run_grid(const Launch& launch);

}  // namespace hostgpu
