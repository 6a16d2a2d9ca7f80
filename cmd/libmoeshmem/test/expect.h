// Checks that go on after a failure, so that one run shows them all, and the program's PE.
#pragma once

#include <moeshmem.h>
#include <stdio.h>
#include <string.h>

static int failures;

static void expect_at(int line, moeshmem_status got, moeshmem_status wanted, const char* words) {
  if (got == wanted && strstr(moeshmem_last_error(), words)) return;
  fprintf(stderr, "line %d: status %d, not %d with \"%s\": %s\n", line, got, wanted, words,
          moeshmem_last_error());
  failures++;
}
#define REFUSED(call, status, words) expect_at(__LINE__, call, status, words)
#define WORKS(call) REFUSED(call, MOESHMEM_OK, "")
#define HOLDS(condition) WORKS((condition) ? MOESHMEM_OK : MOESHMEM_INVALID)

static moeshmem_pe pe;
static moeshmem_pe_info info = {.size = sizeof info};

static inline moeshmem_status open_pe(moeshmem_pe_config config) {
  config.size = sizeof config;
  const moeshmem_status status = moeshmem_pe_open(&config, &pe);
  return status == MOESHMEM_OK ? moeshmem_pe_describe(pe, &info) : status;
}
