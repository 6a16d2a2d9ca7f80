// Code generated from internal/abi/pe.go, which explains each name. DO NOT EDIT.
// clang-format off
#pragma once

namespace moeshmem {

using u8 = unsigned char;
using u32 = unsigned int;
using u64 = unsigned long long;
using i32 = int;
using i64 = long long;
constexpr u32 kMaxPEs = 256;
constexpr u32 kMaxNearPEs = 64;
constexpr u32 kSlotBytes = 32;
constexpr u32 kMaxCopyBytes = 4194272;
constexpr u32 kMaxRegions = 32;
constexpr u32 kStagingSlots = 32;
constexpr u32 kStagingSlotBytes = 1048576;
constexpr u64 kRemoteHeap = 4611686018427387904;
constexpr u32 kRemoteShortBytes = 4096;
constexpr u32 kRemoteDroppedWord = 1;
constexpr u32 kRemoteWithdrawalWord = 1;
constexpr u32 kWordPacket = 127;
constexpr u32 kNoCrossover = 4294967295;
constexpr u32 kHeapReserve = 4096;
constexpr u32 kExcludedWord = 2048;
constexpr u32 kHealthyWaitNs = 20000;
constexpr u32 kLongWaitNs = 50000000;
constexpr u32 kClockSlackNs = 125000000;
constexpr u32 kDeathGraceNs = 200000000;
constexpr u32 kElasticTimeouts = 3;
constexpr u32 kEqual = 0;
constexpr u32 kNotEqual = 1;
constexpr u32 kGreater = 2;
constexpr u32 kGreaterEqual = 3;
constexpr u32 kLess = 4;
constexpr u32 kLessEqual = 5;
constexpr u32 kSignalSet = 0;
constexpr u32 kSignalAdd = 1;
constexpr u32 kAtomicAdd = 0;
constexpr u32 kAtomicAnd = 1;
constexpr u32 kAtomicOr = 2;
constexpr u32 kAtomicXor = 3;
constexpr u32 kAtomicSet = 4;
constexpr u32 kAtomicRead = 5;
constexpr u32 kAtomicCompareSwap = 6;
constexpr u32 kFaultTimeout = 1;
constexpr u32 kFaultQueue = 2;
constexpr u32 kFaultBadID = 3;
constexpr u32 kFaultPeerRejected = 4;
constexpr u32 kFaultCapacity = 5;
constexpr u32 kFaultBatchFailed = 6;
constexpr u32 kFaultBroken = 7;
constexpr u32 kFaultPeerAborted = 8;
constexpr u32 kFaultOrder = 9;
constexpr u32 kFaultWordsTimeout = 10;
constexpr u32 kFaultMismatch = 11;
constexpr u32 kFaultCounts = 12;

struct Status {
  u32 posted;
  u32 taken;
  u32 missed;
  u32 fault;
  i32 pe;
  i32 token;
  i64 value;
  i64 other;
  u32 tags[2];
  u32 fails_stream;
  u32 logged;
};
static_assert(sizeof(Status) == 56);
static_assert(__builtin_offsetof(Status, posted) == 0);
static_assert(__builtin_offsetof(Status, taken) == 4);
static_assert(__builtin_offsetof(Status, missed) == 8);
static_assert(__builtin_offsetof(Status, fault) == 12);
static_assert(__builtin_offsetof(Status, pe) == 16);
static_assert(__builtin_offsetof(Status, token) == 20);
static_assert(__builtin_offsetof(Status, value) == 24);
static_assert(__builtin_offsetof(Status, other) == 32);
static_assert(__builtin_offsetof(Status, tags) == 40);
static_assert(__builtin_offsetof(Status, fails_stream) == 48);
static_assert(__builtin_offsetof(Status, logged) == 52);

struct FaultSink {
  Status* status;
  u32* claims;
};
static_assert(sizeof(FaultSink) == 16);
static_assert(__builtin_offsetof(FaultSink, status) == 0);
static_assert(__builtin_offsetof(FaultSink, claims) == 8);

struct Queue {
  u8* ring;
  u64* read_ptr;
  u64* write_ptr;
  u64* doorbell;
  u64 ring_bytes;
  u64 reserved;
  u64 committed;
  u64 drained;
};
static_assert(sizeof(Queue) == 64);
static_assert(__builtin_offsetof(Queue, ring) == 0);
static_assert(__builtin_offsetof(Queue, read_ptr) == 8);
static_assert(__builtin_offsetof(Queue, write_ptr) == 16);
static_assert(__builtin_offsetof(Queue, doorbell) == 24);
static_assert(__builtin_offsetof(Queue, ring_bytes) == 32);
static_assert(__builtin_offsetof(Queue, reserved) == 40);
static_assert(__builtin_offsetof(Queue, committed) == 48);
static_assert(__builtin_offsetof(Queue, drained) == 56);

struct Losses {
  u64 abandoned;
  u64 gets;
  u64 gets_checked;
  u64 withdrawing;
};
static_assert(sizeof(Losses) == 32);
static_assert(__builtin_offsetof(Losses, abandoned) == 0);
static_assert(__builtin_offsetof(Losses, gets) == 8);
static_assert(__builtin_offsetof(Losses, gets_checked) == 16);
static_assert(__builtin_offsetof(Losses, withdrawing) == 24);

struct Withdrawal {
  u64 asked;
  u64 done;
  u64 base;
  u64 bytes;
};
static_assert(sizeof(Withdrawal) == 32);
static_assert(__builtin_offsetof(Withdrawal, asked) == 0);
static_assert(__builtin_offsetof(Withdrawal, done) == 8);
static_assert(__builtin_offsetof(Withdrawal, base) == 16);
static_assert(__builtin_offsetof(Withdrawal, bytes) == 24);

struct Liveness {
  u64 clock;
  u64 lost;
  u64 excluded;
  u64 interrupted;
  u64 stuck;
  u64 skipped[4];
  u64 awaited_since[256];
};
static_assert(sizeof(Liveness) == 2120);
static_assert(__builtin_offsetof(Liveness, clock) == 0);
static_assert(__builtin_offsetof(Liveness, lost) == 8);
static_assert(__builtin_offsetof(Liveness, excluded) == 16);
static_assert(__builtin_offsetof(Liveness, interrupted) == 24);
static_assert(__builtin_offsetof(Liveness, stuck) == 32);
static_assert(__builtin_offsetof(Liveness, skipped) == 40);
static_assert(__builtin_offsetof(Liveness, awaited_since) == 72);

struct Traffic {
  u64 store_puts;
  u64 store_bytes;
  u64 packets;
  u64 packet_bytes;
};
static_assert(sizeof(Traffic) == 32);
static_assert(__builtin_offsetof(Traffic, store_puts) == 0);
static_assert(__builtin_offsetof(Traffic, store_bytes) == 8);
static_assert(__builtin_offsetof(Traffic, packets) == 16);
static_assert(__builtin_offsetof(Traffic, packet_bytes) == 24);

struct Stopwatch {
  u64 ns;
  u64 until;
};
static_assert(sizeof(Stopwatch) == 16);
static_assert(__builtin_offsetof(Stopwatch, ns) == 0);
static_assert(__builtin_offsetof(Stopwatch, until) == 8);

struct Waits {
  Stopwatch peer;
  Stopwatch queue;
  u64 ring_full;
};
static_assert(sizeof(Waits) == 40);
static_assert(__builtin_offsetof(Waits, peer) == 0);
static_assert(__builtin_offsetof(Waits, queue) == 16);
static_assert(__builtin_offsetof(Waits, ring_full) == 32);

struct Region {
  u64 base;
  u64 bytes;
};
static_assert(sizeof(Region) == 16);
static_assert(__builtin_offsetof(Region, base) == 0);
static_assert(__builtin_offsetof(Region, bytes) == 8);

struct StagingSlot {
  u64 turn;
  u64 cursor;
  u64 pe;
};
static_assert(sizeof(StagingSlot) == 24);
static_assert(__builtin_offsetof(StagingSlot, turn) == 0);
static_assert(__builtin_offsetof(StagingSlot, cursor) == 8);
static_assert(__builtin_offsetof(StagingSlot, pe) == 16);

struct StagingTurns {
  StagingSlot slots[32];
  u64 next;
};
static_assert(sizeof(StagingTurns) == 776);
static_assert(__builtin_offsetof(StagingTurns, slots) == 0);
static_assert(__builtin_offsetof(StagingTurns, next) == 768);

struct Local {
  Queue queues[256];
  Traffic traffic[256];
  Region regions[32];
  StagingTurns near_staging;
  u64 barriers[256];
  u32 region_count;
  u32 claims;
  u64 excluded;
  Waits waits[256];
  StagingTurns remote_staging[256];
  Region own_heap;
  u64 receipts[256];
  Losses losses[256];
};
static_assert(sizeof(Local) == 247080);
static_assert(__builtin_offsetof(Local, queues) == 0);
static_assert(__builtin_offsetof(Local, traffic) == 16384);
static_assert(__builtin_offsetof(Local, regions) == 24576);
static_assert(__builtin_offsetof(Local, near_staging) == 25088);
static_assert(__builtin_offsetof(Local, barriers) == 25864);
static_assert(__builtin_offsetof(Local, region_count) == 27912);
static_assert(__builtin_offsetof(Local, claims) == 27916);
static_assert(__builtin_offsetof(Local, excluded) == 27920);
static_assert(__builtin_offsetof(Local, waits) == 27928);
static_assert(__builtin_offsetof(Local, remote_staging) == 38168);
static_assert(__builtin_offsetof(Local, own_heap) == 236824);
static_assert(__builtin_offsetof(Local, receipts) == 236840);
static_assert(__builtin_offsetof(Local, losses) == 238888);

struct Context {
  Local* local;
  u8* staging;
  u32* abort;
  const u32* excluded;
  FaultSink fault_sink;
  u64 threshold;
  u64 timeout_ns;
  u64 packet_links;
  u64 atomic_links;
  u32 me;
  u32 pes;
  u32 queue_adds;
  u32 first;
  u32 near;
  u32 remote_buffer_bytes;
  u8* heaps[64];
  u32 crossovers[64];
  Liveness* liveness;
  u64 needs;
};
static_assert(sizeof(Context) == 888);
static_assert(__builtin_offsetof(Context, local) == 0);
static_assert(__builtin_offsetof(Context, staging) == 8);
static_assert(__builtin_offsetof(Context, abort) == 16);
static_assert(__builtin_offsetof(Context, excluded) == 24);
static_assert(__builtin_offsetof(Context, fault_sink) == 32);
static_assert(__builtin_offsetof(Context, threshold) == 48);
static_assert(__builtin_offsetof(Context, timeout_ns) == 56);
static_assert(__builtin_offsetof(Context, packet_links) == 64);
static_assert(__builtin_offsetof(Context, atomic_links) == 72);
static_assert(__builtin_offsetof(Context, me) == 80);
static_assert(__builtin_offsetof(Context, pes) == 84);
static_assert(__builtin_offsetof(Context, queue_adds) == 88);
static_assert(__builtin_offsetof(Context, first) == 92);
static_assert(__builtin_offsetof(Context, near) == 96);
static_assert(__builtin_offsetof(Context, remote_buffer_bytes) == 100);
static_assert(__builtin_offsetof(Context, heaps) == 104);
static_assert(__builtin_offsetof(Context, crossovers) == 616);
static_assert(__builtin_offsetof(Context, liveness) == 872);
static_assert(__builtin_offsetof(Context, needs) == 880);

struct Team {
  u32 start;
  u32 stride;
  u32 size;
};
static_assert(sizeof(Team) == 12);
static_assert(__builtin_offsetof(Team, start) == 0);
static_assert(__builtin_offsetof(Team, stride) == 4);
static_assert(__builtin_offsetof(Team, size) == 8);

struct PESet {
  u64 words[4];
};
static_assert(sizeof(PESet) == 32);
static_assert(__builtin_offsetof(PESet, words) == 0);
constexpr u32 kHostPut = 0;
constexpr u32 kHostGet = 1;
constexpr u32 kHostSignal = 2;
constexpr u32 kHostAtomic = 3;
constexpr u32 kHostWait = 4;
constexpr u32 kHostTimedWait = 5;
constexpr u32 kHostQuiet = 6;
constexpr u32 kHostBarrier = 7;
constexpr u32 kHostFinish = 8;
constexpr u32 kHostReopen = 9;

struct HostCall {
  u8* dst;
  u8* src;
  u64* word;
  u64 bytes;
  u64 value;
  u64 expected;
  PESet peers;
  u32 op;
  u32 mode;
  u32 pe;
  Team team;
  u32 fetches;
  u32 padding;
};
static_assert(sizeof(HostCall) == 112);
static_assert(__builtin_offsetof(HostCall, dst) == 0);
static_assert(__builtin_offsetof(HostCall, src) == 8);
static_assert(__builtin_offsetof(HostCall, word) == 16);
static_assert(__builtin_offsetof(HostCall, bytes) == 24);
static_assert(__builtin_offsetof(HostCall, value) == 32);
static_assert(__builtin_offsetof(HostCall, expected) == 40);
static_assert(__builtin_offsetof(HostCall, peers) == 48);
static_assert(__builtin_offsetof(HostCall, op) == 80);
static_assert(__builtin_offsetof(HostCall, mode) == 84);
static_assert(__builtin_offsetof(HostCall, pe) == 88);
static_assert(__builtin_offsetof(HostCall, team) == 92);
static_assert(__builtin_offsetof(HostCall, fetches) == 104);
static_assert(__builtin_offsetof(HostCall, padding) == 108);

struct HostArgs {
  Context context;
  u64* result;
  HostCall call;
};
static_assert(sizeof(HostArgs) == 1008);
static_assert(__builtin_offsetof(HostArgs, context) == 0);
static_assert(__builtin_offsetof(HostArgs, result) == 888);
static_assert(__builtin_offsetof(HostArgs, call) == 896);

}  // namespace moeshmem
