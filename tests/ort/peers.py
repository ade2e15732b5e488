"""What `make test-onnxruntime` installs: sherpa-onnx, and conda-forge's build of ONNX Runtime.

As a program, in that environment, this installs the latter.
"""

import asyncio
from pathlib import Path

ENVIRONMENT = Path(__file__).parents[2] / ".venv-onnxruntime"
PYTHON = ENVIRONMENT / "bin/python"
CONDA = ENVIRONMENT / "conda"
HEADERS = CONDA / "include/onnxruntime/core/session"
RELEASE = "1.24.2"


async def install() -> None:
    import rattler

    specs, machine = [f"onnxruntime-cpp =={RELEASE} *cpu*"], rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
    await rattler.install(records, CONDA, show_progress=False)


if __name__ == "__main__" and not (CONDA / f"lib/libonnxruntime.so.{RELEASE}").exists():
    asyncio.run(install())
