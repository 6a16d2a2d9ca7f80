// A stand-in for an RDMA card that reaches the stand-in driver's memory. A test names this library
// in MOESHMEM_UCX_LIBRARY. It replaces UCX's registrations, puts, gets and flushes, and leaves the
// rest to the real UCX, which it links.
//
// As with a real card, a put or a get needs no call in the target's process, and fails once the
// target has closed its end of the link. It is also as disorderly as UCX allows: transfers are made
// late, and the newest first.
#include <dlfcn.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <list>
#include <map>
#include <mutex>
#include <random>
#include <set>

using u32 = uint32_t;
using u64 = uint64_t;

extern "C" int cuMemGetHandleForAddressRange(int* file, u64 at, u64 bytes, u32 kind, u64 flags);
extern "C" int cuDevicePrimaryCtxRetain(u64* context, int gpu);
extern "C" int cuCtxPushCurrent_v2(u64 context);
extern "C" int cuCtxPopCurrent_v2(u64* context);

namespace {

// These are UCX's numbers, and the parts of its structures that internal/ucx uses.
enum Status : int8_t {
  kOk = 0,
  kInProgress = 1,
  kInvalidAddress = -7,
  kBusy = -15,
  kCanceled = -16,
  kUnsupported = -22,
  kConnectionReset = -25,
};
constexpr u32 kHost = 0, kCuda = 1, kRequestHasMemory = 1 << 8, kInlineBytes = 64;

struct ContextAttributes {
  u64 mask, unused[2], memory_kinds;
};
struct MapParams {
  u64 mask, address, bytes;
  u32 unused[2], kind;
};
struct EndpointAttributes {
  u64 mask, unused[36];
  struct {
    const char *name, *device;
  }* transports;
  u32 count;
};

// The card of one UCX context. UCX pairs the nth endpoint from one worker to another with the nth
// one back, so counts say which links are closed.
struct Card {
  u64 id = u64{std::random_device()()} << 32 | std::random_device()();
  struct Peer {
    u64 id;
    u32 opened, closed;
  } peers[256] = {};
  u32 met = 0;

  Peer& peer(u64 other) {
    for (Peer& p : peers) {
      if (p.id == other) return p;
    }
    return peers[met++ % std::size(peers)] = {other, 0, 0};
  }
};

// This is both a registration and a key.
struct Memory {
  u64 address, bytes;
  pid_t process;
  Card* card;  // in that process
  u64 card_id;
  bool on_gpu;
  // UCX registers memory that the card cannot reach without an error, and emulates its transfers.
  bool emulated;
  bool holds(u64 at, u64 length) const {
    return at - address <= bytes && length <= bytes - (at - address);
  }
};

struct RequestParams {
  u32 mask, flags;
  u64 unused[7];
  const Memory* memory;
};

struct Request {
  enum { kPut, kGet, kFlush } kind;
  void* endpoint;
  u64 local, remote, bytes;
  bool emulated;
  Status status = kInProgress;
  bool abandoned = false;
};

struct Link {
  void* worker;
  Memory key;
  u32 number;  // of the earlier endpoints to that peer
};

std::mutex mutex;
std::map<void*, Card*> card_of;  // by context and by worker. Peers may read a card at any time.
std::map<void*, Link> links;     // by endpoint
std::set<void*> requests;
std::list<Request*> unfinished;  // the oldest first

template <class Function>
Function* real(Function&, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}
#define REAL(name) real(name, #name)

// A card reaches a GPU's memory through a dma-buf.
bool is_reachable(u64 address, u64 bytes) {
  constexpr u32 kDmaBuf = 1;
  const u64 page = getpagesize(), start = address / page * page;
  const u64 length = (address + bytes - start + page - 1) / page * page;
  // A proxy that is a thread of its PE has no current context.
  u64 context;
  if (cuDevicePrimaryCtxRetain(&context, 0) || cuCtxPushCurrent_v2(context)) return false;
  int file;
  const bool exported = cuMemGetHandleForAddressRange(&file, start, length, kDmaBuf, 0) == 0;
  return cuCtxPopCurrent_v2(nullptr) == 0 && exported && close(file) == 0;
}

void* start(const Request& request) {
  const std::lock_guard lock(mutex);
  unfinished.push_back(new Request(request));
  requests.insert(unfinished.back());
  return unfinished.back();
}

void* start_transfer(Request request, const Memory* key, const RequestParams* params) {
  const Memory* local = params->mask & kRequestHasMemory ? params->memory : nullptr;
  if (!key->holds(request.remote, request.bytes) ||
      (local && !local->holds(request.local, request.bytes))) {
    return reinterpret_cast<void*>(intptr_t{kInvalidAddress});
  }
  // UCX would emulate such a get, which internal/netproxy must never let it do.
  if (request.kind == Request::kGet && local && local->on_gpu && request.bytes <= kInlineBytes) {
    return reinterpret_cast<void*>(intptr_t{kUnsupported});
  }
  request.emulated = key->emulated || (local && local->emulated);
  return start(request);
}

void end(Request* request, Status status) {
  unfinished.remove(request);
  request->status = status;
  if (request->abandoned) delete request;
}

bool is_open_at_target(const Link& link) {
  static Card theirs;
  const iovec local = {&theirs, sizeof(Card)}, remote = {link.key.card, sizeof(Card)};
  return process_vm_readv(link.key.process, &local, 1, &remote, 1, 0) == sizeof(Card) &&
         theirs.peer(card_of[link.worker]->id).closed <= link.number;
}

Status move_bytes(const Request& request) {
  const Link& link = links[request.endpoint];
  if (!is_open_at_target(link)) return kConnectionReset;
  const iovec local = {reinterpret_cast<void*>(request.local), request.bytes};
  const iovec remote = {reinterpret_cast<void*>(request.remote), request.bytes};
  const auto copy = request.kind == Request::kPut ? process_vm_writev : process_vm_readv;
  const ssize_t moved = copy(link.key.process, &local, 1, &remote, 1, 0);
  return moved == static_cast<ssize_t>(request.bytes) ? kOk : kConnectionReset;
}

// Makes the newer half of a worker's transfers, and says whether the worker had any requests. An
// emulated transfer stands for one that needs its target, so only another worker makes it.
bool advance(void* worker) {
  const std::lock_guard lock(mutex);
  const auto is_own = [&](Request* r) { return links[r->endpoint].worker == worker; };
  const bool had_any = std::any_of(unfinished.begin(), unfinished.end(), is_own);
  std::list<Request*> due;
  for (Request* r : unfinished) {
    if (r->kind != Request::kFlush && is_own(r) != r->emulated) due.push_front(r);
  }
  due.resize((due.size() + 1) / 2);
  for (Request* r : due) end(r, move_bytes(*r));
  std::set<void*> transferring;
  for (Request* r : std::list(unfinished)) {
    if (r->kind != Request::kFlush) {
      transferring.insert(r->endpoint);
    } else if (is_own(r) && !transferring.count(r->endpoint)) {
      end(r, kOk);
    }
  }
  return had_any;
}

template <class Matches>
void cancel(Matches matches) {
  const std::lock_guard lock(mutex);
  for (Request* r : std::list(unfinished)) {
    if (matches(r->endpoint)) end(r, kCanceled);
  }
}

}  // namespace

extern "C" {

// Earlier releases emulate every get.
void ucp_get_version(u32* major, u32* minor, u32* release) {
  *major = 1, *minor = 19, *release = 0;
}

Status ucp_context_query(void* context, ContextAttributes* attributes) {
  const Status status = REAL(ucp_context_query)(context, attributes);
  attributes->memory_kinds |= 1 << kCuda;
  return status;
}

Status ucp_worker_create(void* context, const void* params, void** worker) {
  const Status status = REAL(ucp_worker_create)(context, params, worker);
  const std::lock_guard lock(mutex);
  if (status == kOk) card_of[*worker] = card_of[context] = new Card;
  return status;
}

Status ucp_mem_map(void* context, const MapParams* params, Memory** memory) {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);  // Yama would refuse the peers' transfers
  const bool emulated = params->kind != kHost && !is_reachable(params->address, params->bytes);
  const std::lock_guard lock(mutex);
  Card* card = card_of[context];
  *memory = new Memory{params->address, params->bytes,         getpid(), card,
                       card->id,        params->kind != kHost, emulated};
  return kOk;
}

Status ucp_mem_unmap(void*, Memory* memory) {
  delete memory;
  return kOk;
}

Status ucp_rkey_pack(void*, const Memory* memory, Memory** packed, u64* bytes) {
  *packed = new Memory(*memory), *bytes = sizeof(Memory);
  return kOk;
}

void ucp_rkey_buffer_release(Memory* packed) { delete packed; }

Status ucp_ep_rkey_unpack(void* endpoint, const void* packed, Memory** key) {
  std::memcpy(*key = new Memory, packed, sizeof(Memory));
  const std::lock_guard lock(mutex);
  Link& link = links[endpoint];
  link.key = **key, link.number = card_of[link.worker]->peer(link.key.card_id).opened++;
  return kOk;
}

void ucp_rkey_destroy(Memory* key) { delete key; }

Status ucp_ep_create(void* worker, const void* params, void** endpoint) {
  const Status status = REAL(ucp_ep_create)(worker, params, endpoint);
  const std::lock_guard lock(mutex);
  if (status == kOk) links[*endpoint] = {worker, {}, 0};
  return status;
}

Status ucp_ep_query(void*, EndpointAttributes* attributes) {
  attributes->transports[0] = {"rc_mlx5", "stand-in:1"}, attributes->count = 1;
  return kOk;
}

void* ucp_ep_close_nbx(void* endpoint, const void* params) {
  cancel([&](void* of) { return of == endpoint; });
  {
    const std::lock_guard lock(mutex);
    const Link& link = links[endpoint];
    if (link.key.card) ++card_of[link.worker]->peer(link.key.card_id).closed;
  }
  return REAL(ucp_ep_close_nbx)(endpoint, params);
}

void ucp_worker_destroy(void* worker) {
  cancel([&](void* endpoint) { return links[endpoint].worker == worker; });
  REAL(ucp_worker_destroy)(worker);
}

void* ucp_put_nbx(void* endpoint, u64 local, u64 bytes, u64 remote, const Memory* key,
                  const RequestParams* params) {
  return start_transfer({Request::kPut, endpoint, local, remote, bytes, false}, key, params);
}

void* ucp_get_nbx(void* endpoint, u64 local, u64 bytes, u64 remote, const Memory* key,
                  const RequestParams* params) {
  return start_transfer({Request::kGet, endpoint, local, remote, bytes, false}, key, params);
}

void* ucp_ep_flush_nbx(void* endpoint, const RequestParams*) {
  return start({Request::kFlush, endpoint, 0, 0, 0, false});
}

unsigned ucp_worker_progress(void* worker) {
  return REAL(ucp_worker_progress)(worker) + advance(worker);
}

Status ucp_worker_arm(void* worker) {
  return advance(worker) ? kBusy : REAL(ucp_worker_arm)(worker);
}

Status ucp_request_check_status(Request* request) {
  std::unique_lock lock(mutex);
  if (requests.count(request)) return request->status;
  lock.unlock();
  return REAL(ucp_request_check_status)(request);
}

void ucp_request_free(Request* request) {
  std::unique_lock lock(mutex);
  if (!requests.erase(request)) {
    lock.unlock();
    REAL(ucp_request_free)(request);
  } else if (request->status == kInProgress) {
    request->abandoned = true;
  } else {
    delete request;
  }
}

}  // extern "C"
