// What the Go files need of C. They all include the headers through this, so the compiler checks
// each exported function against its declaration.
#pragma once

#include "include/moeshmem_balance.h"
#include "include/moeshmem_collective.h"

// Go has no const, but keeps a typedef's name in the prototypes that it generates.
typedef const char const_char;
typedef const void const_void;
typedef const int64_t const_int64;
typedef const moeshmem_communicator_config const_communicator_config;
typedef const moeshmem_transfer const_transfer;
typedef const uint64_t const_uint64;
typedef const moeshmem_condition const_condition;
typedef const moeshmem_pe_config const_pe_config;
typedef const moeshmem_exchange_config const_exchange_config;
typedef const moeshmem_tokens const_tokens;
typedef const moeshmem_batch const_batch;
typedef const moeshmem_output const_output;
typedef const moeshmem_routing const_routing;
typedef const moeshmem_destination const_destination;
typedef const moeshmem_arrangement const_arrangement;
typedef const moeshmem_results const_results;
typedef const moeshmem_balance_config const_balance_config;
typedef const moeshmem_placement const_placement;
typedef const moeshmem_topology const_topology;

#pragma GCC visibility push(hidden)
void bridge_set_error(const char* text, size_t length, int64_t pe);
char** bridge_environment(void);
// Counts SIGINTs, from the first call that finds a handler for them on.
uint64_t bridge_interrupts(void);
// The context is an integer here, since it need not be a pointer that Go would accept.
int bridge_all_gather(moeshmem_all_gather_fn call, uintptr_t context, const void* mine, void* all,
                      size_t bytes);
#pragma GCC visibility pop
