// Launches src/relay.cpp through the C library, with one PE in each process.
//
//   nvcc -std=c++17 -arch=sm_90 launch.cu $(pkg-config --cflags --libs moeshmem) -o launch
//   mpirun -np 2 ./launch
#include <moeshmem_shmem.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "src/relay.cpp"

static void require(bool ok, const char* why) {
  if (ok) return;
  std::fprintf(stderr, "%s\n", why);
  std::exit(1);
}

static void check(moeshmem_status status) { require(status == MOESHMEM_OK, moeshmem_last_error()); }

int main() {
  moeshmem_pe_config config = {sizeof config};
  config.backend = MOESHMEM_BACKEND_GPU;
  moeshmem_pe pe;
  moeshmem_pe_info info = {sizeof info};
  check(moeshmem_pe_open(&config, &pe));
  check(moeshmem_pe_describe(pe, &info));

  RelayArgs args;
  std::vector<unsigned> got(kChunks * kChunkWords);
  int64_t context_bytes = sizeof args.context, bytes = got.size() * sizeof got[0];
  check(moeshmem_kernel_context(pe, &args.context, &context_bytes));
  check(moeshmem_alloc(pe, bytes, reinterpret_cast<void**>(&args.made)));
  check(moeshmem_malloc(pe, bytes, reinterpret_cast<void**>(&args.inbox)));
  check(moeshmem_calloc(pe, sizeof *args.count, reinterpret_cast<void**>(&args.count)));

  cudaSetDevice(info.device);
  relay<<<1, kRelayThreads, 0, reinterpret_cast<cudaStream_t>(info.stream)>>>(args);
  require(cudaGetLastError() == cudaSuccess, "the launch failed");
  check(moeshmem_quiet(moeshmem_default_context(pe)));

  check(moeshmem_copy(pe, got.data(), args.inbox, bytes));
  const unsigned previous = (info.rank + info.pes - 1) % info.pes;
  for (unsigned i = 0; i < got.size(); ++i) require(got[i] == i * i + previous, "a word is wrong");
  std::printf("PE %d has the chunks of PE %u\n", static_cast<int>(info.rank), previous);
  check(moeshmem_pe_close(pe));
}
