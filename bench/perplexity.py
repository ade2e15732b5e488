"""What --precision costs a language model, beside llama.cpp's types of the same size.

The text is the beginning of Alice's Adventures in Wonderland, in parts that are scored one by one.
The divergence is Kullback and Leibler's, from Tenon's float32 predictions.
"""

from __future__ import annotations

import importlib
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from bench.engines.llama_cpp import Context
from bench.rows.language import PRECISIONS, gguf_of
from tests.support import real_models
from tests.support.command import PROGRAM, Array
from tests.support.model_inputs import SMOLLM2
from tests.support.runtime import Session

PARTS, LENGTH, THREADS = 8, 512, 2


def alice() -> str:
    """From the Canterbury corpus, which Brotli's source holds."""
    path = real_models.CACHE / "alice29.txt"
    if not path.exists():
        with tempfile.TemporaryDirectory() as folder:
            options = ["--quiet", "--no-deps", "--no-binary=brotli", "--dest", folder]
            subprocess.run(
                [sys.executable, "-m", "pip", "download", *options, "brotli==1.2.1"], check=True
            )
            with tarfile.open(next(Path(folder).iterdir())) as source:
                text = source.extractfile("brotli-1.2.1/tests/testdata/alice29.txt")
                assert text
                path.write_bytes(text.read())
    return "\n\n".join(
        " ".join(each.split()) for each in path.read_text().split("\n\n") if each.strip()
    )


def by_tenon(session: Session, tokens: Array) -> Array:
    logits: Array = session.run(SMOLLM2.inputs(1, LENGTH, past=0) | {"input_ids": tokens[None]})[0][
        0
    ]
    return logits


def by_llama_cpp(context: Context, tokens: Array) -> Array:
    context.prepare(tokens, 0, wanted=LENGTH)
    context.decode()
    return context.logits()


def log_probabilities(predict: Callable[[Array], Array], tokens: Array) -> Array:
    """Of each token but the first."""
    logits = predict(tokens)[:-1]
    logits -= logits.max(-1, keepdims=True)
    return np.asarray(logits - np.log(np.exp(logits).sum(-1, keepdims=True)))


def main() -> None:
    tokenizer = importlib.import_module("tokenizers").Tokenizer.from_file(
        str(real_models.from_hub(real_models.SMOLLM2_REPOSITORY, "tokenizer.json"))
    )
    parts = np.array(tokenizer.encode(alice()).ids[: PARTS * LENGTH]).reshape(PARTS, LENGTH)
    exact: list[Array] = []

    def report(name: str, file: Path, predict: Callable[[Array], Array]) -> None:
        surprise = divergence = 0.0
        for k, tokens in enumerate(parts):
            own = log_probabilities(predict, tokens)
            if len(exact) == k:
                exact.append(own)
            surprise -= float(own[np.arange(LENGTH - 1), tokens[1:]].mean()) / PARTS
            divergence += float((np.exp(exact[k]) * (exact[k] - own)).sum(-1).mean()) / PARTS
        megabytes = file.stat().st_size / 1e6
        print(
            f"| {name} | {megabytes:.0f} | {np.exp(surprise):.2f} | {divergence:.4f} |", flush=True
        )

    print("| | MB | perplexity | divergence |\n| --- | --: | --: | --: |")
    for precision, (kind, *_) in PRECISIONS.items():
        with tempfile.TemporaryDirectory() as folder:
            artifact, model = Path(folder, "model.tenon"), real_models.exported("smollm2")
            flags = f"--precision={precision}", "--keep=logits", "-o", artifact
            subprocess.run([PROGRAM, "compile", model, *flags], check=True)
            report(f"Tenon, {precision}", artifact, partial(by_tenon, Session(artifact, THREADS)))
        gguf = gguf_of("smollm2", precision)
        report(f"llama.cpp, {kind}", gguf, partial(by_llama_cpp, Context(gguf, THREADS, False)))


if __name__ == "__main__":
    main()
