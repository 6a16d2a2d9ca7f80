"""The code that Triton makes of one-sided calls, for both vendors and with no GPU.

The interpreter and the compiler cannot share a process, so each test runs this file in a new one.
"""

import os
import re
import subprocess
import sys

import pytest
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

import moeshmem
import moeshmem.triton as mt

TARGETS = [GPUTarget("cuda", 90, 32), GPUTarget("hip", "gfx942", 64)]
TYPES = {"ctx": "*u64", "data": "*i16", "word": "*i64", "count": "i32", "CASE": "constexpr"}

# The first rule that matches an instruction names its steps. Only the kernels below access 16 bits,
# and a fault's record has only 32-bit atomics, so neither can be taken for a signal or a doorbell.
RULES = {
    r"(ld\.global\.b16|global_load_(ushort|short))": "own_load",
    r"(st\.global\.b16|global_store_short)": "own_store",
    r"ld\.acquire\.sys\.global\.u64": "load acquire",
    r"st\.release\.sys\.global\.u64": "release store",
    r"red\.release\.sys\.global\.add\.u64": "release add",
    r"(st\.relaxed\.sys\.global\.u64|global_store_dwordx2 .* sc0 sc1)": "store",
    r"global_load_dwordx2 .* sc0 sc1": "load",
    r"global_(load|store)_dword .* sc0 sc1": "record",
    r"global_atomic_add_x2 .* sc1": "add",
    r"(st(\.global)?\.(v4\.b32|v2\.b64)|(global|flat)_store_dwordx4)": "wide_store",
    r"fence\.acq_rel\.sys": "release acquire",
    r"fence\.proxy\.async": "bulk_fence",
    r"cp\.async\.bulk\.wait_group 0": "bulk_wait",
    r"barrier\.(sync|red)": "barrier",
    r"buffer_wbl2 sc0 sc1": "write_back",
    r"buffer_inv sc0 sc1": "invalidate",
    r"s_waitcnt vmcnt\(0\)": "wait",
    r"s_barrier": "s_barrier",
}
# AMD's cache instructions and barriers order global memory only beside a wait.
PAIRS = {
    "write_back wait": "release wait",
    "wait invalidate": "acquire",
    "wait s_barrier": "barrier",
}

# These are in the order of the text, which is how kernels/ordering_test.go reads the C++ kernels.
ORDERS = {
    "signal": {
        "cuda": "own_store bulk_wait .*barrier .*release add",
        "hip": "own_store .*barrier .*release add",
    },
    "wait_until": {
        "cuda": "load acquire .*barrier bulk_fence .*own_load",
        "hip": "load .*acquire .*barrier .*own_load",
    },
    "quiet": {
        "cuda": "own_store bulk_wait barrier .*release acquire .*barrier .*own_store",
        "hip": "own_store barrier .*release acquire .*barrier .*own_store",
    },
    # The packets are released before the doorbell, and that before the next producer's turn.
    "put_signal_nbi": {
        "cuda": "own_store bulk_wait .*barrier .*wide_store .*release acquire store release store",
        "hip": "own_store .*barrier .*wide_store wide_store .*store store store",
    },
}
REFUSALS = {
    "block": "int32>: give single integers and pointers",
    "types": "dst is pointer<int16> and src is pointer<int64>",
    "word": "word is pointer<int16>: give a pointer to an int64",
    "op": "op is 'xor': use one of ['set', 'add']",
    "comparison": "comparison is '=': use one of ['==',",
    "ctx": "ctx is pointer<int64>: give quiet moeshmem.triton.context(pe)",
}


@triton.jit
def ordered(ctx, data, word, count, CASE: tl.constexpr):
    if CASE == "wait_until":
        if mt.wait_until(ctx, word, ">=", 1):
            tl.store(data + 1, tl.load(data + count))
    else:
        tl.store(data, 1)
        if CASE == "signal":
            mt.signal(ctx, word, 1, "add", count)
        elif CASE == "put_signal_nbi":
            mt.put_signal_nbi(ctx, data, data + 8, count, word, 1, "set", 1)
        elif mt.quiet(ctx):
            tl.store(data + count, 2)


@triton.jit
def others(ctx, data, word, count, CASE: tl.constexpr):
    pe = (mt.my_pe(ctx) + mt.signal_fetch(ctx, word)) % mt.n_pes(ctx)
    if mt.is_near(ctx, pe):
        theirs = tl.multiple_of(mt.ptr(ctx, word, pe), 16)
        tl.store(theirs + tl.arange(0, 1024), 0)
    else:
        mt.get(ctx, data, data + 8, count, pe)


@triton.jit
def refused(ctx, data, word, count, CASE: tl.constexpr):
    if CASE == "block":
        mt.put(ctx, data, data, 1, tl.arange(0, 32))
    elif CASE == "types":
        mt.put(ctx, data, word, 1, 0)
    elif CASE == "word":
        mt.signal(ctx, data, 1, "set", 0)
    elif CASE == "op":
        mt.signal(ctx, word, 1, "xor", 0)
    elif CASE == "comparison":
        mt.wait_until(ctx, word, "=", 1)
    else:
        mt.quiet(word)


def assemble(kernel, case, target, **options):
    source = triton.compiler.ASTSource(kernel, TYPES, {"CASE": case})
    options = {"extern_libs": mt.extern_libs(target), **options}
    code = triton.compile(source, target, options).asm
    return code["ptx" if target.backend == "cuda" else "amdgcn"]


def steps(assembly):
    found = []
    for line in assembly.splitlines():
        instruction = re.sub(r"^\s*(@\S+ |\{.*setp[^;]*; )?", "", line)
        found += [name for rule, name in RULES.items() if re.match(rule, instruction)][:1]
    text = " ".join(found) + " "
    for pair, step in PAIRS.items():
        text = text.replace(pair, step)
    text = re.sub(r"\b(wait|s_barrier) ", "", text)
    return re.sub("record acquire |release record |record ", "", text)


def check_that_amds_packets_are_written_back(assembly):
    """Follows every branch from a ring slot's stores, as the text is not in that order."""
    lines = [line.split(";")[0].strip() for line in assembly.splitlines()]
    labels = {line[:-1]: at for at, line in enumerate(lines) if line.endswith(":")}
    pending = [
        at for at, line in enumerate(lines) if re.search("store_dwordx4 .* offset:16$", line)
    ]
    assert pending
    seen = set()
    while pending:
        if (at := pending.pop()) in seen or lines[at] == "buffer_wbl2 sc0 sc1":
            continue
        seen.add(at)
        assert steps(lines[at]) != "store " and lines[at] != "s_endpgm", f"line {at + 1}"
        if branch := re.match(r"s_c?branch\S* (\S+)", lines[at]):
            pending.append(labels[branch[1]])
        if not lines[at].startswith("s_branch"):
            pending.append(at + 1)


def refusal(kernel, case, target, **options):
    try:
        assemble(kernel, case, target, **options)
    except triton.CompilationError as error:
        while isinstance(error, triton.CompilationError):
            error = error.__cause__
        assert isinstance(error, moeshmem.ArgumentError), error
        return str(error)
    raise AssertionError(f"{case} compiled")


def check(target):
    made = {case: assemble(ordered, case, target) for case in ORDERS}
    for case, assembly in made.items():
        assert re.search(ORDERS[case][target.backend], steps(assembly)), (case, steps(assembly))
    if target.backend == "hip":
        check_that_amds_packets_are_written_back(made["put_signal_nbi"])
    for assembly in *made.values(), assemble(others, "", target):
        assert "write_back" not in steps(assembly), "a release does not wait for its write-back"
        # Scratch memory is slow, and a word of shared memory would misalign Triton's on NVIDIA.
        assert not re.search(
            r"^\s*\.(shared|local) |private_segment_fixed_size [1-9]", assembly, re.M
        )

    for case, message in REFUSALS.items():
        assert message in refusal(refused, case, target)
    assert "launch it with extern_libs=" in refusal(ordered, "quiet", target, extern_libs={})
    with pytest.raises(moeshmem.DeviceError, match="cuda 80: use sm_90"):
        mt.extern_libs(GPUTarget("cuda", 80, 32))
    if target.backend == "cuda":
        assert "num_ctas is 2" in refusal(ordered, "quiet", target, num_ctas=2)


def test_each_vendors_code_has_its_fences_and_bad_calls_do_not_compile(world, tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    for index in range(world.rank(), len(TARGETS), world.size()):
        subprocess.run(
            [sys.executable, __file__, str(index)], env=environment, check=True, timeout=240
        )
    # A rank that is done early must not start the next test's timeouts.
    world.barrier().wait()


if __name__ == "__main__":
    check(TARGETS[int(sys.argv[1])])
