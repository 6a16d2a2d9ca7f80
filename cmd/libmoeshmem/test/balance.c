// One of two PEs, whose experts start on PE 0's side of the load and are then evened out.
#include <moeshmem_balance.h>

#include "expect.h"

enum { kExperts = 4, kSlots = 6, kLocal = 3, kTokens = 8, kHidden = 8, kSlotBytes = 160 << 10 };

static const moeshmem_balance_config config = {
    .size = sizeof config, .experts = kExperts, .slots = kSlots};
static int32_t experts[kSlots] = {0, 1, -1, 2, 3, -1}, shares[kSlots];
static moeshmem_placement placement = {.size = sizeof placement, .experts = experts};
static uint8_t host[kLocal][kSlotBytes];

static void test_planning_without_a_pe(void) {
  const uint8_t masked[] = {0, 1, 0};
  const moeshmem_topology topology = {.size = sizeof topology, .pes = 3, .masked = masked};
  int32_t planned[kSlots], table[kExperts][32];
  int64_t width = 0;
  moeshmem_placement next = {.size = sizeof next, .experts = planned};
  REFUSED(moeshmem_balance_plan(&config, &topology, NULL, NULL, &next), MOESHMEM_INVALID,
          "next->shares is NULL");
  next.shares = shares;
  const moeshmem_balance_config short_of_slots = {.size = sizeof config, .experts = 2, .slots = -1};
  REFUSED(moeshmem_balance_plan(&short_of_slots, &topology, NULL, NULL, &next), MOESHMEM_INVALID,
          "config->slots is -1");
  WORKS(moeshmem_balance_plan(&config, &topology, NULL, &placement, &next));
  HOLDS(planned[0] == 0 && planned[1] == 1 && planned[2] == -1 && planned[3] == -1);
  WORKS(moeshmem_balance_table(&config, &next, 0, 3, table[0], &width));
  HOLDS(width == 32);
  for (int e = 0; e < kExperts; e++) HOLDS(planned[table[e][0]] == e && table[e][1] == -1);
}

// Sends every token to expert 0, and returns how many this PE got.
static int32_t step(moeshmem_exchange ex, const moeshmem_balancer_info* layer, void* zeros) {
  const moeshmem_tokens tokens = {.size = sizeof tokens,
                                  .count = kTokens,
                                  .rows = zeros,
                                  .ids = zeros,
                                  .replicas = layer->replicas,
                                  .logical_experts = layer->logical_experts,
                                  .replica_width = layer->replica_width,
                                  .load = layer->load};
  moeshmem_batch batch = {.size = sizeof batch};
  int32_t counts[kLocal];
  WORKS(moeshmem_dispatch(ex, info.stream, &tokens, &batch));
  WORKS(moeshmem_exchange_wait(ex, info.stream));
  WORKS(moeshmem_copy(pe, counts, layer->load, sizeof counts));
  return counts[0] + counts[1] + counts[2];
}

int main(void) {
  test_planning_without_a_pe();
  WORKS(open_pe((moeshmem_pe_config){.heap_bytes = 16 << 20}));
  void *weights, *zeros;
  WORKS(moeshmem_alloc(pe, sizeof host, &weights));
  WORKS(moeshmem_alloc(pe, 2 * kTokens * kHidden, &zeros));
  WORKS(moeshmem_copy(pe, zeros, host, 2 * kTokens * kHidden));
  for (int i = 0; i < kLocal; i++) memset(host[i], experts[info.rank * kLocal + i], kSlotBytes);
  WORKS(moeshmem_copy(pe, weights, host, sizeof host));
  moeshmem_exchange ex;
  const moeshmem_exchange_config shape = {.size = sizeof shape,
                                          .hidden = kHidden,
                                          .experts = kSlots,
                                          .top_k = 1,
                                          .max_tokens = kTokens};
  WORKS(moeshmem_exchange_open(pe, &shape, &ex));

  moeshmem_balancer b;
  moeshmem_balancer_info layer = {.size = sizeof layer};
  int64_t slot_bytes = kSlotBytes, load[kExperts], ready = 0;
  REFUSED(moeshmem_balancer_open(pe, &config, NULL, &slot_bytes, 1, &b), MOESHMEM_INVALID,
          "give that many weights");
  WORKS(moeshmem_balancer_open(pe, &config, &weights, &slot_bytes, 1, &b));
  WORKS(moeshmem_balancer_describe(b, &layer));
  HOLDS(layer.first_slot == info.rank * kLocal && layer.local_slots == kLocal);
  WORKS(moeshmem_balancer_adopt(b, &placement));
  HOLDS(step(ex, &layer, zeros) == (info.rank == 0 ? 2 * kTokens : 0));
  WORKS(moeshmem_balancer_load(b, load));
  HOLDS(load[0] == 2 * kTokens && load[1] + load[2] + load[3] == 0);

  placement.shares = shares;
  WORKS(moeshmem_balancer_plan(b, load, &placement));
  REFUSED(moeshmem_balancer_commit(b), MOESHMEM_INVALID, "call moeshmem_balancer_move first");
  REFUSED(moeshmem_balancer_move(b, info.rank ? NULL : &placement),
          info.rank ? MOESHMEM_INVALID : MOESHMEM_MISMATCH, info.rank ? "NULL" : "it refused");
  WORKS(moeshmem_balancer_move(b, &placement));
  while (!ready && !failures) WORKS(moeshmem_balancer_ready(b, &ready));
  WORKS(moeshmem_balancer_commit(b));
  HOLDS(step(ex, &layer, zeros) == kTokens);
  WORKS(moeshmem_balancer_recover(b));
  WORKS(moeshmem_balancer_placement(b, &placement));
  HOLDS(experts[5] == 0);
  WORKS(moeshmem_copy(pe, host, weights, sizeof host));
  for (int i = 0; i < kLocal; i++) {
    const uint8_t expert = experts[layer.first_slot + i];
    HOLDS(host[i][0] == expert && memcmp(host[i], host[i] + 1, kSlotBytes - 1) == 0);
  }

  // Closing the PE closes the balancer, even during a move.
  experts[0] = 3;
  WORKS(moeshmem_balancer_move(b, &placement));
  WORKS(moeshmem_pe_close(pe));
  REFUSED(moeshmem_balancer_commit(b), MOESHMEM_CLOSED, "closed");
  return failures != 0;
}
