"""Opening sessions, and what they say of themselves."""

import ctypes

import numpy as np
import onnx
import pytest

from tests.ort.library import (
    INVALID_PROTOBUF,
    NO_SUCH_FILE,
    NOT_IMPLEMENTED,
    ROWS,
    StatusError,
    Word,
    texts,
    words,
)
from tests.python.support import proto, serialized

AFFINE = """main (float[batch, ?, 3] x, float[3] w) => (float[batch, rows, 3] y, float[?, ?, 6] z) {
    y = Mul(x, w)
    z = Concat<axis = 2>(x, x)
}"""
W = np.float32([1, 2, 3])
X = np.ones((2, 1, 3), np.float32)


def test_signature_and_metadata(api):
    model = proto(AFFINE, w=W)
    model.producer_name, model.domain, model.doc_string, model.model_version = "p", "d", "é", 7
    model.graph.doc_string = "g"
    onnx.helper.set_model_props(model, {"rate": "16000", "empty": ""})
    session = api.session(model.SerializeToString())
    assert api.ports(session, "Input") == {"x": (1, ["batch", -1, 3])}
    assert api.ports(session, "OverridableInitializer") == {"w": (1, [3])}
    assert api.ports(session, "Output") == {
        "y": (1, ["batch", "rows", 3]),
        "z": (1, ["batch", -1, 6]),
    }
    with pytest.raises(StatusError):
        api.get("SessionGetInputTypeInfo", session, 1)
    assert api.run(session, {"x": X}, "y")[0][1].tolist() == [[1, 2, 3]]
    assert api.run(session, {"x": X, "w": -W}, "y")[0][1].tolist() == [[-1, -2, -3]]

    metadata = api.get("SessionGetModelMetadata", session), api.allocator
    api.ReleaseSession(session)
    fields = "ProducerName", "Domain", "Description", "GraphName", "GraphDescription"
    stated = [api.text(f"ModelMetadataGet{field}", *metadata) for field in fields]
    assert stated == ["p", "d", "é", "main", "g"]
    assert api.get("ModelMetadataGetVersion", metadata[0]) == 7
    for key, value in ("rate", "16000"), ("empty", ""), ("absent", None):
        assert api.text("ModelMetadataLookupCustomMetadataMap", *metadata, key) == value
    keys = ctypes.POINTER(ctypes.c_char_p)()
    count = api.get("ModelMetadataGetCustomMetadataMapKeys", *metadata, ctypes.byref(keys))
    assert sorted(keys[:count]) == [b"empty", b"rate"]


def test_overrides_of_dimensions(api):
    model = proto(AFFINE, w=W)
    model.graph.input[0].type.tensor_type.shape.dim[1].denotation = "DATA_TIME"
    overrides = {
        "AddFreeDimensionOverrideByName": ("batch", 2),
        "AddFreeDimensionOverride": ("DATA_TIME", 5),
    }
    session = api.session(model.SerializeToString(), **overrides)
    assert api.ports(session, "Input") == {"x": (1, [2, 5, 3])}
    other = api.session(serialized("main (float[n] x) => (float[n] y) { y = Neg(x) }"), **overrides)
    assert api.ports(other, "Input") == {"x": (1, ["n"])}


def test_options_are_copied_with_their_entries(api):
    original = api.options(AddSessionConfigEntry=("key", "value"))
    options = api.get("CloneSessionOptions", original)
    api.ReleaseSessionOptions(original)
    assert [api.get("HasSessionConfigEntry", options, key) for key in ("key", "other")] == [1, 0]
    buffer, size = ctypes.create_string_buffer(6), Word(5)
    assert api.get("GetSessionConfigEntry", options, "key", None) == 6
    with pytest.raises(StatusError):
        api.GetSessionConfigEntry(options, "key", buffer, ctypes.byref(size))
    api.GetSessionConfigEntry(options, "key", buffer, ctypes.byref(size))
    assert buffer.value == b"value"
    with pytest.raises(StatusError):
        api.SetSessionGraphOptimizationLevel(options, 50)
    with pytest.raises(StatusError):
        api.SessionOptionsAppendExecutionProvider(options, "QNN", None, None, 0)
    assert api.library.OrtSessionOptionsAppendExecutionProvider_CPU(Word(options), 1) == 0


def test_models_that_do_not_open(api, tmp_path):
    (tmp_path / "page.onnx").write_text("<html>")
    for name, code in ("absent.onnx", NO_SUCH_FILE), ("page.onnx", INVALID_PROTOBUF):
        with pytest.raises(StatusError, match=name) as failure:
            api.session(tmp_path / name)
        assert failure.value.code == code
    with pytest.raises(StatusError, match="Unheard"):
        api.session(serialized("main (float[1] x) => (float[1] y) { y = test.Unheard(x) }"))


def test_external_data_of_a_model_in_memory(api, tmp_path, cache):
    weights = np.arange(300, dtype=np.float32)
    model = proto("main (float[1] x) => (float[300] y) { y = Mul(x, w) }", w=weights)
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="data")
    source, other = (tmp_path / "model.onnx").read_bytes(), -weights
    folder = "session.model_external_initializers_file_folder_path", tmp_path
    files = texts(["data"]), words([other.ctypes.data]), words([other.nbytes]), 1
    for settings, expected in (
        ({"AddSessionConfigEntry": folder}, weights),
        ({"AddExternalInitializersFromFilesInMemory": files}, other),
    ):
        (y,) = api.run(api.session(source, **settings), {"x": np.float32([1])}, "y")
        assert y.tolist() == expected.tolist()
    assert not cache.exists()


def test_loading_can_be_cancelled(api):
    with pytest.raises(StatusError, match="cancel"):
        api.session(serialized(AFFINE, w=W), SessionOptionsSetLoadCancellationFlag=(1,))


def test_options_come_from_the_environment(ours, monkeypatch):
    monkeypatch.setenv("TENON_COMPILE_OPTIONS", "--keep z --dim batch=2 --padding absent")
    session = ours.session(serialized(AFFINE, w=W))
    assert ours.ports(session, "Output") == {"z": (1, [2, -1, 6])}


def test_warnings_go_to_the_hosts_log(ours, cache):
    cache.mkdir()
    cache.chmod(0o777)
    lines = []
    kind = ctypes.CFUNCTYPE(None, Word, ctypes.c_int, *[ctypes.c_char_p] * 4)
    logger = kind(lambda state, level, _, name, __, text: lines.append((state, level, name, text)))
    (cache / "model.onnx").write_bytes(serialized(AFFINE, w=W))
    settings = {"SetUserLoggingFunction": (logger, 5), "SetSessionLogId": ("host",)}
    for level in 2, 3:
        ours.session(cache / "model.onnx", **settings, SetSessionLogSeverityLevel=(level,))
    ((*head, text),) = lines
    assert head == [5, 2, b"host"] and b"another user may write" in text


def test_no_slot_is_null_and_what_lacks_says_so(ours):
    assert all(ours.table[: len(ROWS) + 100])
    lacking = [name for kind, _, name in ROWS if kind == "_LACKS"]
    for function, name in *zip(lacking, lacking, strict=True), (len(ROWS) + 99, "this function"):
        with pytest.raises(StatusError, match=f"^{name} is not implemented") as failure:
            ours.check(ours.call(function))
        assert failure.value.code == NOT_IMPLEMENTED
