"""Published packages, unchanged, on Tenon and on the ONNX Runtime that they were written for."""

import gzip
import sys

import numpy as np
import onnx
import pytest

from tests.python import clients
from tests.python.support import KARATE, output_of
from tests.support import real_models
from tests.support.command import ROOT, assert_close

pytestmark = pytest.mark.ecosystem

SAYING = "The quick brown fox jumps over the lazy dog."
# 32 texts of 3 to 66 words.
TEXTS = f"""
        words = "{SAYING} A tenon fits its mortise, and nothing else holds the joint.".split() * 5
        texts = [" ".join(words[k % 7 :][: 3 + k * 37 % 64]) for k in range(32)]"""


@pytest.fixture
def on_both(capsys):
    """Gives each case's result on Tenon and on ONNX Runtime, and prints its times."""

    def run(script, *arguments, alone=False):
        ours = clients.run(script, *arguments, on_tenon=True, alone=alone)
        theirs = clients.run(script, *arguments, on_tenon=False)
        assert ours and list(ours) == list(theirs)
        with capsys.disabled():
            for name in ours:
                own, other = 1e3 * ours[name].seconds, 1e3 * theirs[name].seconds
                times = f"Tenon {own:7.1f} ms, ONNX Runtime {other:7.1f} ms: {other / own:.2f}"
                print(f"\n{name:44} {times}", end=" ")
        return [(ours[name].result, theirs[name].result) for name in ours]

    return run


@pytest.fixture(scope="module")
def minilm():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    return clients.exported_by_optimum(name, "feature-extraction")


@pytest.fixture(scope="module")
def voice():
    settings = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx.json"
    return real_models.piper(), real_models.from_hub("rhasspy/piper-voices", settings)


@pytest.fixture(scope="module")
def speech(voice, tmp_path_factory):
    """A file with the saying between two seconds of silence, at 16,000 Hz."""
    path = tmp_path_factory.mktemp("speech") / "speech.npy"
    script = f"""if True:
        import sys, numpy, scipy.signal, piper
        quiet = piper.SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
        (chunk,) = piper.PiperVoice.load(*sys.argv[2:]).synthesize("{SAYING}", quiet)
        sound = scipy.signal.resample_poly(chunk.audio_float_array, 16000, chunk.sample_rate)
        numpy.save(sys.argv[1], numpy.pad(sound, 16000).astype(numpy.float32))"""
    output_of(clients.python(), "-c", script, path, *voice)
    return path


def test_optimum_features(on_both, minilm):
    script = f"""{TEXTS}
        from optimum.onnxruntime import ORTModelForFeatureExtraction
        from transformers import AutoTokenizer
        tokenize = AutoTokenizer.from_pretrained(arguments[0])
        tokens = tokenize(texts[:8], padding=True, return_tensors="pt")
        def cases():
            model = ORTModelForFeatureExtraction.from_pretrained(arguments[0])
            yield "Optimum, MiniLM", lambda: model(**tokens).last_hidden_state.numpy()
            model.use_io_binding = True
            yield "Optimum, MiniLM, IOBinding", lambda: model(**tokens).last_hidden_state.numpy()"""
    for ours, theirs in on_both(script, minilm):
        assert_close(ours, theirs, atol=1e-4)


GENERATE = """
        def generations(label, model, tokenizer, inputs, **settings):
            def generate():
                made = model.generate(
                    **inputs, **settings, return_dict_in_generate=True, output_logits=True
                )
                texts = tokenizer.batch_decode(made.sequences, skip_special_tokens=True)
                return texts, [step.numpy()[:, ::50].copy() for step in made.logits]
            yield label, generate
            model.use_io_binding = True
            yield f"{label}, IOBinding", generate"""


def agreed_texts(results, atol):
    """The texts are the same, as is every 50th logit of each step."""
    for (texts, logits), (expected_texts, expected_logits) in results:
        assert texts == expected_texts == results[0][0][0]
        assert len(logits) > 1
        assert_close(np.array(logits), np.array(expected_logits), atol=atol)
    return texts


def test_optimum_causal_generation(on_both):
    folder = clients.exported_by_optimum("distilbert/distilgpt2", "text-generation-with-past")
    script = f"""{GENERATE}
        from optimum.onnxruntime import ORTModelForCausalLM
        from transformers import AutoTokenizer
        def cases():
            tokenizer = AutoTokenizer.from_pretrained(arguments[0], padding_side="left")
            tokenizer.pad_token = tokenizer.eos_token
            prompts = ["The president of the United", "One, two, three, four, five, six,"]
            inputs = tokenizer(prompts, padding=True, return_tensors="pt")
            model = ORTModelForCausalLM.from_pretrained(arguments[0])
            label = "Optimum, DistilGPT2"
            return generations(label, model, tokenizer, inputs, max_new_tokens=24)"""
    assert "United States" in agreed_texts(on_both(script, folder), 3e-4)[0]


def test_optimum_t5(on_both):
    folder = clients.exported_by_optimum("google-t5/t5-small", "text2text-generation-with-past")
    script = f"""{GENERATE}
        from optimum.onnxruntime import ORTModelForSeq2SeqLM
        from transformers import AutoTokenizer
        def cases():
            tokenizer = AutoTokenizer.from_pretrained(arguments[0])
            prompts = [f"translate English to German: {{text}}" for text in arguments[1:]]
            inputs = tokenizer(prompts, padding=True, return_tensors="pt")
            model = ORTModelForSeq2SeqLM.from_pretrained(arguments[0], use_merged=True)
            assert model.decoder.path.name == "decoder_model_merged.onnx"
            label = "Optimum, T5-small, 4 beams"
            return generations(label, model, tokenizer, inputs, num_beams=4, max_new_tokens=24)"""
    results = on_both(script, folder, "The house is wonderful.", SAYING)
    assert agreed_texts(results, 3e-4)[0] == "Das Haus ist wunderbar."


def test_optimum_whisper(on_both, speech):
    task = "automatic-speech-recognition-with-past"
    script = f"""{GENERATE}
        import numpy
        from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
        from transformers import AutoProcessor
        def cases():
            processor = AutoProcessor.from_pretrained(arguments[0])
            inputs = processor(numpy.load(arguments[1]), sampling_rate=16000, return_tensors="pt")
            model = ORTModelForSpeechSeq2Seq.from_pretrained(arguments[0], use_merged=True)
            assert model.decoder.path.name == "decoder_model_merged.onnx"
            label = "Optimum, Whisper-tiny, 3 beams"
            return generations(label, model, processor, inputs, num_beams=3, language="en")"""
    results = on_both(script, clients.exported_by_optimum("openai/whisper-tiny", task), speech)
    assert "over the lazy dog" in agreed_texts(results, 1e-3)[0]


def test_sentence_transformers(on_both, minilm):
    script = f"""{TEXTS}
        from sentence_transformers import SentenceTransformer
        def cases():
            model = SentenceTransformer(arguments[0], backend="onnx")
            yield "sentence-transformers, 32 texts", lambda: model.encode(texts)"""
    ((ours, theirs),) = on_both(script, minilm, alone=True)
    assert ours.shape == (32, 384)
    assert_close(ours, theirs, atol=1e-5)


def test_fastembed(on_both, minilm, tmp_path):
    script = f"""{TEXTS}
        import numpy
        from fastembed import TextEmbedding
        def cases():
            name = "sentence-transformers/all-MiniLM-L6-v2"
            model = TextEmbedding(name, cache_dir=arguments[1], specific_model_path=arguments[0])
            yield "fastembed, 32 texts", lambda: numpy.array(list(model.embed(texts)))"""
    ((ours, theirs),) = on_both(script, minilm, tmp_path, alone=True)
    assert ours.shape == (32, 384)
    assert_close(ours, theirs, atol=1e-5)


def test_rapidocr(on_both):
    lines = ["A tenon fits its mortise.", "Invoice 20481", SAYING]
    script = """
        from PIL import Image, ImageDraw
        from rapidocr import RapidOCR
        def cases():
            page, reader = Image.new("RGB", (800, 600), "white"), RapidOCR()
            for k, line in enumerate(arguments):
                ImageDraw.Draw(page).text((40, 80 + 160 * k), line, "black", font_size=32)
            def read():
                found = reader(page)
                return list(found.txts), found.boxes, found.scores
            yield "RapidOCR, a page of 3 lines", read"""
    ((ours, theirs),) = on_both(script, *lines, alone=True)
    assert ours[0] == theirs[0] == lines
    assert_close(ours[1], theirs[1], 0, 0)
    assert_close(np.array(ours[2]), np.array(theirs[2]), atol=1e-4)


def test_faster_whispers_vad(on_both, speech):
    script = """
        import numpy
        from faster_whisper import vad
        def cases():
            sound = numpy.resize(numpy.load(arguments[0]), 512 * 1875)
            options = vad.VadOptions(min_silence_duration_ms=500)
            yield "faster-whisper, spans", lambda: vad.get_speech_timestamps(sound, options)
            yield "faster-whisper, VAD of a minute", lambda: vad.get_vad_model()(sound)"""
    (spans, expected), chances = on_both(script, speech, alone=True)
    assert spans == expected and len(spans) >= 10
    assert_close(*chances, atol=1e-4)


def test_the_static_quantizer(on_both, minilm, tmp_path):
    script = f"""{TEXTS}
        import onnxruntime, tokenizers, numpy
        from onnxruntime import quantization
        tokenizer = tokenizers.Tokenizer.from_file(f"{{arguments[0]}}/tokenizer.json")
        class Reader(quantization.CalibrationDataReader):
            def __init__(self):
                self.encodings = iter(tokenizer.encode_batch(texts[:16]))
            def get_next(self):
                each = next(self.encodings, None)
                return each and dict(
                    input_ids=numpy.array([each.ids]),
                    attention_mask=numpy.array([each.attention_mask]),
                    token_type_ids=numpy.array([each.type_ids]),
                )
        def quantize():
            engine = onnxruntime.InferenceSession.__module__.partition(".")[0]
            path = f"{{arguments[1]}}/{{engine}}.onnx"
            quantization.quantize_static(
                f"{{arguments[0]}}/model.onnx", path, Reader(), op_types_to_quantize=["MatMul"]
            )
            return path
        def cases():
            yield "quantize_static, MiniLM", quantize"""
    ((ours, theirs),) = on_both(script, minilm, tmp_path)
    assert ours != theirs
    ours, theirs = onnx.load(ours).graph, onnx.load(theirs).graph
    assert ours.node == theirs.node and "QuantizeLinear" in {node.op_type for node in ours.node}
    for pair in zip(ours.initializer, theirs.initializer, strict=True):
        assert_close(*map(onnx.numpy_helper.to_array, pair))


def test_the_type_helper_is_like_the_real_one():
    script = """
        import torch, onnxruntime
        from onnxruntime.transformers.io_binding_helper import TypeHelper as helper
        def describe(name):
            for_numpy = helper.ort_type_to_numpy_type(name)
            for_torch = helper.ort_type_to_torch_type(name)
            assert helper.numpy_type_to_torch_type(for_numpy) == for_torch
            assert helper.torch_type_to_numpy_type(for_torch) == for_numpy
            return helper.ort_type_to_onnx_type(name), for_numpy, for_torch
        def cases():
            session = onnxruntime.InferenceSession(arguments[0])
            yield "types", lambda: str([describe(f"tensor({name})") for name in arguments[1:]])
            yield "session", lambda: str([
                helper.ort_type_to_torch_type("tensor(bfloat16)"),
                helper.get_input_type(session, "leaders"), helper.get_output_type(session, "side"),
                helper.get_io_onnx_type_map(session), helper.get_io_numpy_type_map(session),
                helper.get_io_torch_type_map(session),
            ])"""
    types = "float", "float16", "double", "bool", "int8", "uint8", "int32", "int64"
    ours, theirs = (
        clients.run(script, KARATE, *types, on_tenon=flag, alone=flag) for flag in (True, False)
    )
    assert [each.result for each in ours.values()] == [each.result for each in theirs.values()]


def test_magika(on_both, tmp_path):
    (tmp_path / "packed").write_bytes(gzip.compress(KARATE.read_bytes()))
    known = {
        ROOT / "runtime/threads/pool.c": "c",
        ROOT / "bench/measure.py": "python",
        ROOT / "CMakePresets.json": "json",
        ROOT / "scripts/install-packages": "shell",
        tmp_path / "packed": "gzip",
        sys.executable: "elf",
    }
    script = """
        from magika import Magika
        def cases():
            magika = Magika()
            def identify():
                found = magika.identify_paths(arguments)
                return [str(each.output.label) for each in found], [each.score for each in found]
            yield f"magika, {len(arguments)} files", identify"""
    ((ours, theirs),) = on_both(script, *known, *sorted(ROOT.glob("docs/*")))
    assert ours[0] == theirs[0]
    assert ours[0][: len(known)] == list(known.values())
    assert_close(np.array(ours[1]), np.array(theirs[1]))


def test_piper(on_both, voice):
    script = """
        from piper import PiperVoice, SynthesisConfig
        def cases():
            voice = PiperVoice.load(*arguments)
            def speak(config=None):
                text = "A tenon fits its mortise. Nothing else holds the joint."
                return [chunk.audio_float_array for chunk in voice.synthesize(text, config)]
            quiet = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0, normalize_audio=False)
            yield "piper-tts, 2 sentences", lambda: speak(quiet)
            yield "piper-tts, twice with its noise", lambda: (speak(), speak())"""
    (plain, expected), ((first, second), (usual, _)) = on_both(script, *voice)
    assert len(plain) == 2
    for actual, wanted in zip(plain, expected, strict=True):
        assert_close(actual, wanted, atol=1e-3)
    # With its noise on, as by default, each call speaks a little differently.
    assert not np.array_equal(first[0], second[0])
    assert 0.5 < len(first[0]) / len(usual[0]) < 2
    assert 0.5 < first[0].std() / usual[0].std() < 2
