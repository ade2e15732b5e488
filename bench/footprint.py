"""What embedding costs a C program, with Tenon and with ONNX Runtime: size, start, memory, CPU."""

from __future__ import annotations

import re
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from bench.compiles import compile_model, profile
from bench.engines.engine import Files, find_in_package
from bench.results.report import table
from tests.support import real_models
from tests.support.command import BUILD, ROOT
from tests.support.model_inputs import sentences

STARTS = 15
COPIES = 8
LARGEST_SHAPE = 8, 256


@dataclass(frozen=True)
class Host:
    program: Path
    library: Path
    minilm: Path
    karate: Path

    def figures(self, model: Path, task: str) -> list[float]:
        printed = subprocess.check_output([self.program, self.library, model, task])
        return [float(word) for word in printed.split()]

    def start(self, stack: ExitStack) -> tuple[int, float, float]:
        """The id of a process that lasts with `stack`; its ms to open, and to its first result."""
        command = [str(self.program), str(self.library), str(self.minilm), "start"]
        before = time.monotonic()
        child = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        assert child.stdout is not None
        opening, finished = map(float, child.stdout.readline().split())
        return child.pid, opening, finished - 1e3 * before


def stripped_kilobytes(library: Path, scratch: Path) -> float:
    subprocess.run(["strip", "-o", scratch / "stripped", library], check=True)
    return (scratch / "stripped").stat().st_size / 1e3


def needs(library: Path) -> str:
    listing = subprocess.check_output(["readelf", "--dynamic", library], text=True)
    return ", ".join(sorted(re.findall(r"NEEDED.*\[(lib[^.]+)", listing)))


def time_starts(hosts: list[Host]) -> list[tuple[float, float]]:
    """Medians, of starts in turn; the first of each only warms the file cache."""
    times: list[list[tuple[int, float, float]]] = [[] for _ in hosts]
    for _ in range(1 + STARTS):
        for host, own in zip(hosts, times, strict=True):
            with ExitStack() as stack:
                own.append(host.start(stack))
    return [
        (statistics.median(t[1] for t in own[1:]), statistics.median(t[2] for t in own[1:]))
        for own in times
    ]


def megabytes_of_processes(host: Host) -> float:
    """Together, with each shared page counted once."""
    with ExitStack() as stack:
        pids = [host.start(stack)[0] for _ in range(COPIES)]
        rollups = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(map(int, re.findall(r"^Pss: +(\d+)", rollups, re.MULTILINE))) * 1024 / 1e6


def measure(host: Host, starts: tuple[float, float], scratch: Path) -> dict[str, str]:
    early, late = host.figures(host.karate, "calls")
    (shapes,), (instances,), (idle,) = (
        host.figures(host.minilm, task) for task in ("shapes", "instances", "idle")
    )
    return {
        "stripped library, KB": f"{stripped_kilobytes(host.library, scratch):,.0f}",
        "it needs": needs(host.library),
        "opening MiniLM, ms": f"{starts[0]:.2f}",
        "process start to first result (16 tokens), ms": f"{starts[1]:.1f}",
        "most resident over 300 random shapes, MB": f"{shapes:.0f}",
        "small model: growth from call 1,000 to 100,000, MB": f"{late - early:.2f}",
        "eight instances in a process, MB": f"{instances:.0f}",
        "eight processes together, MB": f"{megabytes_of_processes(host):.0f}",
        "CPU in the second from 10 ms after a call, ms": f"{idle:.2f}",
    }


def report(scratch: Path) -> str:
    minilm = Files(real_models.minilm(), scratch / "minilm.tenon")
    karate = Files(ROOT / "examples/karate/model.onnx", scratch / "karate.tenon")
    compile_model(karate)
    weights = compile_model(minilm).weight_bytes
    workspace = profile(minilm.artifact, sentences(*LARGEST_SHAPE)).workspace_bytes
    peer = find_in_package("onnxruntime", "libonnxruntime.so*")
    ours = BUILD / "libtenon_rt.so", minilm.artifact, karate.artifact
    hosts = {
        "Tenon": Host(BUILD / "bench/host_tenon", *ours),
        "with `TENON_ASSUME_INTACT`": Host(BUILD / "bench/host_tenon_intact", *ours),
        "ONNX Runtime": Host(BUILD / "bench/host_onnxruntime", peer, minilm.onnx, karate.onnx),
    }
    starts = time_starts(list(hosts.values()))
    columns = [measure(*pair, scratch) for pair in zip(hosts.values(), starts, strict=True)]
    figures = table(["", *hosts], ([row, *(c[row] for c in columns)] for row in columns[0]))
    return (
        f"{figures}\n\nMiniLM's weights take {weights / 1e6:.0f} MB, and its largest workspace "
        f"{workspace / 1e6:.0f} MB."
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        print(report(Path(folder)))
