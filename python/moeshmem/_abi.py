"""The C headers in ctypes. A test compares the two."""

import ctypes
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any

from . import errors

VERSION = 2

ERRORS: dict[int, type[errors.Error]] = {
    1: errors.ArgumentError,
    2: errors.ClosedError,
    3: errors.StartError,
    4: errors.DeviceError,
    5: errors.HeapFullError,
    6: errors.MismatchError,
    7: errors.OutOfOrderError,
    8: errors.ExpertIdError,
    9: errors.TokenCountError,
    10: errors.CapacityError,
    11: errors.BatchFailedError,
    12: errors.PeerTimeoutError,
    13: errors.BrokenError,
    14: errors.AbortedError,
    15: errors.InternalError,
    16: errors.MaskedError,
}

BACKENDS = {"cpu": 1, "cuda": 2}
HEAPS = {None: 0, "device": 1, "host": 2}
SDMA_MODES = {None: 0, "auto": 1, "always": 2, "off": 3, "on": 4}
LAYOUTS = {"rank": 0, "expert": 1, "compact": 2, "masked": 3}
SCALE_FORMATS = {"fp32": 0, "pow2": 1, "ue8m0": 2}
ROW_KINDS = {"bf16": 0, "fp8": 1, "opaque": 2}
FP8_FORMATS = {"e4m3fn": 0, "e4m3fnuz": 1}
TYPES = {"float32": 0, "bfloat16": 1, "float16": 2, "byte": 3}
REDUCTIONS = {"sum": 0, "avg": 1, "min": 2, "max": 3}
TURNS = {
    "dispatch": 0,
    "dispatch_send": 1,
    "dispatch_receive": 2,
    "combine": 3,
    "combine_send": 4,
    "combine_receive": 5,
    "reopen": 6,
    "resume": 7,
}
SIGNAL_OPS = {"set": 0, "add": 1}
COMPARISONS = {"==": 0, "!=": 1, ">": 2, ">=": 3, "<": 4, "<=": 5}

AllGather = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_size_t)

STRUCTURES: dict[str, Any] = {}


def _structure(name: str, fields: str) -> Any:
    """Every field has 8 bytes, so addresses are integers too."""
    members = [(field, c_int64) for field in ["size", *fields.split()]]
    made: Any = type(name, (ctypes.Structure,), {"_fields_": members})
    made.SIZE = ctypes.sizeof(made)
    STRUCTURES[name] = made
    return made


PEConfig = _structure(
    "moeshmem_pe_config",
    "all_gather all_gather_context rank pes backend heap_bytes heap sdma sdma_threshold timeout_ns"
    " devices device_count split fail_stream",
)
PEInfo = _structure(
    "moeshmem_pe_info", "rank pes device uses_packets stream fp8 machines first_near near_pes"
)
Counters = _structure(
    "moeshmem_counters",
    "store_puts store_bytes packets packet_bytes ring_full peer_wait_ns queue_wait_ns",
)
ExchangeConfig = _structure(
    "moeshmem_exchange_config",
    "hidden experts top_k max_tokens layout rows row_bytes scale_bytes alignment capacity lanes"
    " workgroups scales column_major sources maskable results sum_on_machine",
)
ExchangePlan = _structure(
    "moeshmem_exchange_plan", "heap_bytes private_bytes first_expert local_experts"
)
Routing = _structure("moeshmem_routing", "memory bytes count by_mask")
Tokens = _structure(
    "moeshmem_tokens",
    "count lane rows scales ids wide_ids weights mask routing replicas logical_experts"
    " replica_width load tag counts",
)
Batch = _structure(
    "moeshmem_batch",
    "id capacity rows row_stride scales scale_stride scale_column_stride ids weights counts offsets"
    " results expert_rows sources source_counts",
)
Destination = _structure("moeshmem_destination", "capacity rows scales ids weights sources")
Results = _structure("moeshmem_results", "count rows combines_weights weights")
Output = _structure("moeshmem_output", "rows weights weight_sums ids wide_ids")
CommunicatorConfig = _structure(
    "moeshmem_communicator_config",
    "team_start team_stride team_size flat_bytes all_gather_sdma_bytes all_to_all_sdma_bytes"
    " low_precision low_precision_bytes scratch_bytes workgroups",
)

# A handle is a structure of one integer, which is passed as the integer is.
Handle = c_uint64
_stream = c_uint64
_to = ctypes.POINTER
_move = [Handle, _stream, c_void_p, c_void_p, c_int64]

CALLS: dict[str, list[Any]] = {
    "pe_open": [_to(PEConfig), _to(Handle)],
    "pe_describe": [Handle, _to(PEInfo)],
    "barrier": [Handle],
    "barrier_max": [Handle, _to(ctypes.c_uint32)],
    "pe_refuse": [Handle],
    "pe_abort": [Handle, c_char_p],
    "pe_mask": [Handle, c_void_p, c_int64],
    "pe_masked": [Handle, c_void_p, c_int64],
    "pe_counters": [Handle, _to(Counters), c_int64],
    "peek": [Handle, c_void_p, c_void_p, c_int64],
    "exchange_recover": [Handle],
    "exchange_dropped": [Handle, _to(c_uint64)],
    "pe_leave": [Handle],
    "pe_close": [Handle],
    "malloc": [Handle, c_int64, _to(c_int64)],
    "free": [Handle, c_void_p],
    "disown": [Handle, c_void_p],
    "ptr": [Handle, c_void_p, c_int64, _to(c_int64)],
    "put_on_stream": [*_move, c_int64],
    "get_on_stream": [*_move, c_int64],
    "put_signal_on_stream": [*_move, c_void_p, c_uint64, c_int, c_int64],
    "wait_until_on_stream": [Handle, _stream, c_void_p, c_int, c_uint64],
    "quiet": [Handle],
    "kernel_context": [Handle, c_void_p, _to(c_int64)],
    "communicator_open": [Handle, _to(CommunicatorConfig), _to(Handle)],
    "communicator_close": [Handle],
    "communicator_barrier": [Handle, _stream],
    "communicator_refuse": [Handle, _stream],
    "communicator_set_tag": [Handle, ctypes.c_uint32],
    "communicator_check": [Handle],
    "communicator_wait": [Handle, _stream],
    "all_reduce": [*_move, c_int, c_int],
    "reduce_scatter": [*_move, c_int, c_int],
    "all_gather": [*_move, c_int],
    "all_to_all": [*_move, c_int],
    "all_to_all_v": [Handle, _stream, c_void_p, c_void_p, c_void_p, c_void_p, c_int],
    "broadcast": [Handle, _stream, c_void_p, c_int64, c_int, c_int64],
    "plan": [_to(ExchangeConfig), c_int64, c_int64, c_int64, _to(ExchangePlan)],
    "plan_across": [_to(ExchangeConfig), c_int64, c_int64, c_int64, _to(ExchangePlan)],
    "exchange_open": [Handle, _to(ExchangeConfig), _to(Handle)],
    "exchange_close": [Handle],
    "exchange_check": [Handle],
    "exchange_wait": [Handle, _stream],
    "dispatch": [Handle, _stream, _to(Tokens), _to(Batch)],
    "dispatch_send": [Handle, _stream, _to(Tokens), _to(Batch)],
    "dispatch_receive": [Handle, _stream, _to(Batch), _to(Destination)],
    "combine": [Handle, _stream, _to(Batch), _to(Results), _to(Output)],
    "combine_send": [Handle, _stream, _to(Batch), _to(Results)],
    "combine_receive": [Handle, _stream, _to(Batch), _to(Output)],
    "reopen": [Handle, _stream, _to(Batch)],
    "routing_bytes": [Handle, c_int64, _to(c_int64)],
    "save_routing": [Handle, _stream, _to(Batch), _to(Routing)],
    "resume": [Handle, _stream, _to(Routing), c_int64, _to(Batch)],
    "exchange_refuse": [Handle, _stream, c_int64, c_int64],
    "exchange_fail_stream": [Handle],
    "limit_workgroups": [Handle, c_int64],
}
