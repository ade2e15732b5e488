"""Programs that were built against ONNX Runtime give the same results on this library."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from tests.ort import sherpa
from tests.ort.library import OURS
from tests.ort.peers import CONDA, HEADERS
from tests.python.support import KARATE, output_of, serialized
from tests.support import real_models
from tests.support.command import PROGRAM, ROOT, TIME_LIMIT_S

pytestmark = pytest.mark.onnxruntime

SANITIZED = ROOT / "build-sanitize/onnxruntime/libonnxruntime.so.1"
NUMBER = re.compile(r"(?<= )-?\d+(?:\.\d+)?(?:e[-+]\d+)?(?=\s)")
CONTAINERS = """main (string[n] words, seq(float[?]) parts, float[n, 3] scores)
    => (string[n] twice, seq(float[?]) more, seq(map(string, float)) rows) {
    twice = StringConcat(words, words)
    joined = ConcatFromSequence<axis = 0>(parts)
    more = SequenceInsert(parts, joined)
    rows = ai.onnx.ml.ZipMap<classlabels_strings = ["z", "b", "c"]>(scores)
}"""


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    path = tmp_path_factory.mktemp("host") / "host"
    linking = f"-L{CONDA}/lib", "-lonnxruntime", f"-Wl,-rpath-link,{CONDA}/lib", "-pthread"
    source = ROOT / "tests/ort/host.cpp"
    output_of(
        "c++", "-std=c++17", "-fsanitize=address", f"-I{HEADERS}", source, *linking, "-o", path
    )
    return path


def transcript(host, models, folder, **environment):
    done = subprocess.run(
        [host, *models],
        env=os.environ | environment | {"LD_LIBRARY_PATH": str(folder)},
        capture_output=True,
        text=True,
        timeout=TIME_LIMIT_S,
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.startswith("Tenon") == (folder != CONDA / "lib")
    return NUMBER.sub("#", done.stdout), np.array(NUMBER.findall(done.stdout), float)


def test_a_cpp_host_under_the_sanitizers(host, tmp_path):
    (tmp_path / "containers.onnx").write_bytes(serialized(CONTAINERS))
    (tmp_path / "page.onnx").write_text("<html>")
    models = [real_models.minilm(), *[tmp_path / "containers.onnx"] * 2, KARATE]
    models += [tmp_path / "page.onnx"]
    shutil.copy(SANITIZED, tmp_path)
    (tmp_path / "tenon").symlink_to(PROGRAM)
    words, numbers = transcript(host, models, CONDA / "lib", ASAN_OPTIONS="detect_leaks=0")
    assert (words.count("terminated"), words.count("failed")) == (4, 1)
    for folder in tmp_path, OURS.parent:
        our_words, our_numbers = transcript(host, models, folder)
        assert our_words == words
        np.testing.assert_allclose(our_numbers, numbers, rtol=1e-3, atol=1e-4)


def test_sherpa(tmp_path, cache):
    sherpa.prepare_voice(tmp_path)
    theirs = sherpa.run(tmp_path, None)
    assert not cache.exists()
    ours = sherpa.run(tmp_path, OURS)
    assert len(list(cache.glob("*.tenon"))) >= 2
    assert np.abs(theirs["samples"]).max() > 0.1 and len(theirs["segments"]) == 2
    np.testing.assert_allclose(ours["samples"], theirs["samples"], atol=1e-3)
    assert ours["segments"].tolist() == theirs["segments"].tolist()
