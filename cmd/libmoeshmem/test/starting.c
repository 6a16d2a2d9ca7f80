// Two threads start a job through an all-gather of their own, which has no deadline. PE 1's
// arguments are refused, and PE 0 must hear why.
#include <pthread.h>
#include <unistd.h>

#include "expect.h"

static pthread_barrier_t both;
static const void* payloads[2];

static int gather(void* rank, const void* mine, void* all, size_t bytes) {
  payloads[(intptr_t)rank] = mine;
  pthread_barrier_wait(&both);
  for (int i = 0; i < 2; i++) memcpy((char*)all + i * bytes, payloads[i], bytes);
  pthread_barrier_wait(&both);
  return 0;
}

static moeshmem_pe_config config_of(intptr_t rank) {
  return (moeshmem_pe_config){.size = sizeof(moeshmem_pe_config),
                              .all_gather = gather,
                              .all_gather_context = (void*)rank,
                              .rank = rank,
                              .pes = 2};
}

static void* start_well(void* words) {
  const moeshmem_pe_config config = config_of(0);
  moeshmem_pe pe;
  REFUSED(moeshmem_pe_open(&config, &pe), MOESHMEM_START, words);
  return NULL;
}

static void refuse(moeshmem_pe_config config, moeshmem_pe* pe, moeshmem_status status,
                   char* words) {
  pthread_t other;
  pthread_create(&other, NULL, start_well, words);
  const moeshmem_status got = moeshmem_pe_open(&config, pe);
  pthread_join(other, NULL);
  REFUSED(got, status, words);
}

int main(void) {
  alarm(120);
  pthread_barrier_init(&both, NULL, 2);
  moeshmem_pe pe;
  moeshmem_pe_config config = config_of(1);
  refuse(config, NULL, MOESHMEM_INVALID, "pe is NULL");
  config.device_count = -1;
  refuse(config, &pe, MOESHMEM_INVALID, "device_count is -1");
  config = config_of(1);
  config.heap_bytes = -2;
  refuse(config, &pe, MOESHMEM_START, "config->heap_bytes");
  return failures != 0;
}
