// A kernel of a device program that is compiled into this library.
#pragma once

#include "moeshmem/abi.h"

namespace hostgpu {

using moeshmem::u32;
using moeshmem::u64;
using moeshmem::u8;

struct Kernel {
  template <class Arguments>
  Kernel(const char* name, void (*function)(Arguments), u32 most_threads)
      : name(name),
        most_threads(most_threads),
        argument_bytes(sizeof(Arguments)),
        function(reinterpret_cast<void (*)()>(function)),
        call([](void (*erased)(), const void* arguments) {
          reinterpret_cast<void (*)(Arguments)>(erased)(*static_cast<const Arguments*>(arguments));
        }),
        previous(last) {
    last = this;
  }

  const char* name;
  u32 most_threads;
  u32 argument_bytes;
  void (*function)();
  void (*call)(void (*function)(), const void* arguments);

  // All kernels, as a list.
  const Kernel* previous;
  static inline const Kernel* last = nullptr;
};

}  // namespace hostgpu
