"""Runs what `make validate-build` built, and rewrites report.md after every step."""

import argparse
import collections
import contextlib
import ctypes
import importlib.util
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILT = ROOT / "build/validate"
TRAP_SECONDS = 30

# The driver caches what it compiles, so later processes do not spend their timeouts on it.
COMPILE_PTX = """
import ctypes, sys
cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
sys.exit(cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    or cuda.cuCtxPushCurrent_v2(context)
    or cuda.cuModuleLoadData(ctypes.byref(ctypes.c_void_p()), open(sys.argv[1], "rb").read()))
"""


def summarize(log: str) -> tuple[int, list[str], list[str]]:
    """Returns the passes, the failed cases and the causes of skips in a Go or pytest log."""
    ends = {name: end for end, name in re.findall(r"^ *--- (PASS|FAIL|SKIP): (\S+)", log, re.M)}
    parents = {name.rpartition("/")[0] for name in ends}
    empty = set(re.findall(r"=== RUN +(\S+)\n.*: no target is selected", log))
    passed = sum(end == "PASS" and name not in parents | empty for name, end in ends.items())
    failed = [name for name, end in ends.items() if end == "FAIL" and name not in parents]
    # Every rank of a pytest job prints the same summary.
    passed += max(map(int, re.findall(r"(\d+) passed.* in [\d.]+s", log)), default=0)
    failed += sorted(set(re.findall(r"^(?:FAILED|ERROR) (\S+)", log, re.M)))
    skipped = re.findall(r"^ +\S+\.go:\d+: not available: (.*)", log, re.M)
    for count, _, cause in set(re.findall(r"^SKIPPED \[(\d+)] (.*)available: (.*)", log, re.M)):
        skipped += int(count) * [cause]
    return passed, failed, skipped


class Report:
    def __init__(self, seconds: int) -> None:
        self.start, self.seconds, self.lock = time.monotonic(), seconds, threading.Lock()
        self.rows: list[str] = []
        self.sections: list[str] = []
        self.failures: list[str] = []

    def write(self, state: str) -> None:
        version, spent = (BUILT / "version").read_text().strip(), time.monotonic() - self.start
        lines = [
            f"# moeshmem {version} on {platform.node()}\n",
            f"**{state}** after {spent:.0f} s. Failed steps: {', '.join(self.failures) or 'none'}.",
            f"The machine runs {platform.platform()} on {os.cpu_count()} cores.\n",
            "| Step | Result | Passed | Failed | Skipped | Seconds |\n|---|---|---|---|---|---|",
        ]
        (BUILT / "report.md").write_text("\n".join(lines + self.rows + self.sections) + "\n")

    def step(
        self, name: str, limit: int, command: list, *, show: bool = False, cwd: str = "", **env: str
    ) -> str:
        """Runs a command for at most limit seconds, records how it went, and returns its output."""
        began, path = time.monotonic(), BUILT / "logs" / (re.sub(r"\W+", "-", name) + ".log")
        left = self.start + self.seconds - began - (0 if "traps" in name else TRAP_SECONDS)
        # SIGQUIT makes a Go program print its stacks. A limit of 0 would mean none.
        timeout = ["timeout", "-s", "QUIT", "-k", "3", f"{max(min(limit, left), 0.01):.2f}"]
        with path.open("w") as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            code = subprocess.call(
                timeout + command, cwd=ROOT / cwd, env=os.environ | env, **streams
            )
        log, spent = path.read_text(errors="replace"), time.monotonic() - began
        passed, failed, skipped = summarize(log)
        result = {0: "ok", 124: "OUT OF TIME", -9: "KILLED"}.get(code, f"FAILED ({code})")
        notes = [f"- Failed: `{case}`" for case in failed]
        notes += [f"- {n} skipped for lack of {c}" for c, n in collections.Counter(skipped).items()]
        if show or code:
            errors = re.findall(r"(?:Error Trace:|^panic: |^SIGQUIT|^E  )(?:.*\n){1,12}", log, re.M)
            notes += ["```", log if show else "...\n".join(errors[:10]) or log[-3000:], "```"]
        counts = " | ".join(str(count or "") for count in (passed, len(failed), len(skipped)))
        with self.lock:
            self.failures += [name] if code else []
            self.rows.append(f"| {name} | {result} | {counts} | {spent:.0f} |")
            self.sections += [f"\n## {name}\n", *notes] if notes else []
            self.write("UNFINISHED")
            print(f"{name}: {result}, {spent:.0f} s", flush=True)
        return log

    def suite(self, package: str, selection: str, *flags: str) -> None:
        name, binary = f"{package}, {selection or 'all'}", BUILT / f"tests/{package}.test"
        command = [binary, "-test.v", *flags]
        self.step(name, self.seconds, command, cwd=package, MOESHMEM_TEST_SELECT=selection)


def measure(report: Report, brief: bool) -> int:
    """Runs the demo and the benchmarks with nothing else on the GPUs, and returns their number."""
    with contextlib.suppress(OSError), ThreadPoolExecutor(16) as pool:
        ctypes.CDLL("libcuda.so.1")  # AMD's objects need no compiling
        for ptx in ROOT.glob("[!.]*/**/objects/*.ptx"):
            command = [sys.executable, "-c", COMPILE_PTX, ptx]
            pool.submit(report.step, f"compile {ptx.name}", 120, command)

    def run(line: str) -> str:
        program, *words = line.split()
        command = [BUILT / program, *words, "-backend", "gpu"]
        return report.step(line, 75, command, show=True, MOESHMEM_TIMEOUT="70s")

    units = re.findall(r"^\d+ .* (?:gfx|sm_)\d+ +(\d+)", run("moe-demo -doctor"), re.M)
    gpus = len(units)
    model = "-hidden 256 -experts 16 -topk 2" if brief else "-model deepseek-v3"
    job = f"{model} -procs" if gpus > 1 else model
    short = "-warmup 1 -rounds 2" if brief else ""
    run(f"moe-demo {job} -dtype fp8 -layout expert")
    run(f"moe-demo {job} -dtype bf16 -layout rank")
    run(f"bench step {job} -engine -max-tokens 128 -tokens 1,16,128 -calls split {short}")
    run(f"bench step {job} -dtype fp8 -layout rank,expert -calls whole {short}")
    if gpus > 1:  # The defaults for links between GPUs rest on no measurement.
        step = f"bench step {job} -pes {min(gpus, 8)} -dtype fp8 -layout rank,expert -calls whole"
        most = min(128, *map(int, units))
        for other in ("-sdma off", "-sdma on", "-workgroups 16", f"-workgroups {most}"):
            run(f"{step} -tokens 128,4096 {other} {short}")
    for benchmark in ("put -pes 2", "signal -pes 2", "barrier", "allreduce"):
        run(f"bench {benchmark} {short}")
    return gpus


def test_python(report: Report, gpus: int, *, traps: bool = False) -> None:
    modules = "torch", "pytest", "transformers", "triton"
    lacks = [m for m in modules if not importlib.util.find_spec(m)]
    lacks += [] if (BUILT / "python/moeshmem/native").exists() else ["a C compiler at build time"]
    if lacks:
        report.rows.append(f"| python and the C library | NOT RUN: no {lacks[0]} | | | | |")
        return
    pytest = ["-m", "pytest", "-qx", "-rfEs", "-p", "no:cacheprovider", "python/tests"]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    with tempfile.TemporaryDirectory() as work:
        env = {"PYTHONPATH": str(BUILT / "python"), "PYTHONPYCACHEPREFIX": work}
        env |= {"PYTHONDONTWRITEBYTECODE": "", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
        if traps:
            report.step("python, traps", 120, [sys.executable, *pytest, "-m", "traps"], **env)
            return
        # Two processes on one NVIDIA GPU take turns, unless they share an MPS daemon.
        mps = gpus == 1 and shutil.which("nvidia-cuda-mps-control")
        if mps:
            env |= {"CUDA_MPS_PIPE_DIRECTORY": work, "CUDA_MPS_LOG_DIRECTORY": work}
            report.step("start MPS", 20, [mps, "-d"], **env)
        try:
            command = [sys.executable, *torchrun, *pytest]
            report.step("python and the C library", report.seconds, command, **env)
        finally:
            if mps:
                subprocess.run(["timeout", "10", mps], input=b"quit\n", env=os.environ | env)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--long", action="store_true", help="run every case on every target")
    parser.add_argument("--brief", action="store_true", help="try this script on a stand-in GPU")
    parser.add_argument("--seconds", type=int, help="the limit of the run (460; 3600 if --long)")
    options = parser.parse_args()
    (BUILT / "logs").mkdir(exist_ok=True)
    os.environ.setdefault("MOESHMEM_TEST_REQUIRE", "" if options.brief else "gpu")
    report = Report(options.seconds or (3600 if options.long else 460))
    gpus = measure(report, options.brief)

    # The longest suites start first. More than two on a GPU would make each other miss deadlines.
    suites = [line.split() for line in (BUILT / "suites").read_text().splitlines()]
    suites.sort(key=lambda suite: suite[0] not in ("dispatch", "shmem", "shmem/collective"))
    with ThreadPoolExecutor(1 if options.long else 2) as gpu, ThreadPoolExecutor(4) as cpu:
        tasks = [(gpu if options.long else cpu).submit(test_python, report, gpus)]
        for package, *on_gpu in suites:
            tasks.append(cpu.submit(report.suite, package, "cpu" if on_gpu else ""))
            if on_gpu:
                # Each case of these two starts processes, and both have just run for real.
                few = options.brief or package in ("bench", "cmd/moe-demo")
                selection = "long" if options.long else "core" if few else "short"
                tasks.append(gpu.submit(report.suite, package, selection))
    for task in tasks:
        task.result()
    report.suite("shmem", "traps", f"-test.short={not options.long}")
    if options.long:
        test_python(report, gpus, traps=True)
    report.sections.append(
        "\nNot run here: `make test-lib` and `make test-multinode`, which use no GPU."
    )
    report.write("FAILED" if report.failures else "PASSED")
    print(f"{len(report.failures)} steps failed: see {BUILT / 'report.md'}")
    return int(bool(report.failures))


if __name__ == "__main__":
    sys.exit(main())
