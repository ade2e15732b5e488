"""sherpa-onnx from PyPI, unmodified, on its own ONNX Runtime or on Tenon's library."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx

from tests.ort.peers import PYTHON
from tests.support import real_models
from tests.support.command import TIME_LIMIT_S, Array


def prepare_voice(folder: Path) -> None:
    """sherpa-onnx wants Piper's settings in the model's metadata, and its phonemes in a file."""
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx.json"
    settings = json.loads(real_models.from_hub("rhasspy/piper-voices", name).read_text())
    lines = (f"{phoneme} {ids[0]}\n" for phoneme, ids in settings["phoneme_id_map"].items())
    (folder / "tokens.txt").write_text("".join(lines))
    model = onnx.load(real_models.piper())
    properties = {"model_type": "vits", "comment": "piper", "language": "English", "voice": "en-us"}
    properties |= {"has_espeak": "1", "n_speakers": "1"}
    properties["sample_rate"] = str(settings["audio"]["sample_rate"])
    onnx.helper.set_model_props(model, properties)
    onnx.save(model, folder / "voice.onnx")


def run(folder: Path, library: Path | None, threads: int = 2) -> dict[str, Array]:
    """Its wheel finds its own library by an RPATH, which only preloading comes before."""
    environment = {"TENON_COMPILE_CACHE": str(folder / "cache"), "TENON_COMPILE_CACHE_BYTES": "1"}
    if library:
        environment["LD_PRELOAD"] = str(library)
    client, output = Path(__file__).with_name("sherpa_client.py"), folder / "result.npz"
    models = folder / "voice.onnx", folder / "tokens.txt", real_models.silero()
    command = [str(word) for word in (PYTHON, "-I", client, *models, threads, output)]
    subprocess.run(command, env=os.environ | environment, timeout=TIME_LIMIT_S, check=True)
    return dict(np.load(output))
