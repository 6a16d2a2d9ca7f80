// Makes src/relay.cpp a function that launch.py can call. It needs no header of PyTorch's.
#ifdef __HIP__
#include <hip/hip_runtime.h>
using Stream = hipStream_t;
static int last_error() { return hipGetLastError(); }
#else
using Stream = cudaStream_t;
static int last_error() { return cudaGetLastError(); }
#endif

#include <cstring>

#include "src/relay.cpp"

// Returns 0, the runtime's error, or -1 if the context is of another version than the header.
extern "C" int launch_relay(const char* context, size_t context_bytes, unsigned* made,
                            unsigned* inbox, shmem::u64* count, Stream stream) {
  RelayArgs args = {{}, made, inbox, count};
  if (context_bytes != sizeof args.context) return -1;
  std::memcpy(&args.context, context, context_bytes);
  relay<<<1, kRelayThreads, 0, stream>>>(args);
  return last_error();
}
