"""Usage: sherpa_client.py VOICE TOKENS DETECTOR THREADS OUT.npz

sherpa-onnx speaks with a Piper voice, and then finds the speech with Silero's detector.
"""

import sys
import time

import numpy as np
import sherpa_onnx as sherpa

PHONEMES = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ."  # noqa: RUF001
RATE, WINDOW, ROUNDS = 16000, 512, 5


def main(voice: str, tokens: str, detector: str, threads: str, output: str) -> None:
    start = time.perf_counter()
    vits = sherpa.OfflineTtsVitsModelConfig(voice, tokens=tokens, noise_scale=0, noise_scale_w=0)
    model = sherpa.OfflineTtsModelConfig(vits=vits, num_threads=int(threads))
    speaker = sherpa.OfflineTts(sherpa.OfflineTtsConfig(model=model))
    opening, speaking, detecting = time.perf_counter() - start, [], []
    request = sherpa.GenerationConfig()
    request.phoneme_codepoints = [[ord(letter) for letter in PHONEMES]]
    for _ in range(ROUNDS):
        start = time.perf_counter()
        audio = speaker.generate("", request)
        speaking.append(time.perf_counter() - start)

    samples = np.asarray(audio.samples, np.float32)
    times = np.arange(0, len(samples), audio.sample_rate / RATE)
    speech, silence = np.interp(times, np.arange(len(samples)), samples), np.zeros(2 * RATE)
    sound = np.concatenate([silence, speech] * 2 + [silence]).astype(np.float32)
    silero = sherpa.SileroVadModelConfig(detector)
    listener = sherpa.VoiceActivityDetector(sherpa.VadModelConfig(silero_vad=silero), 60)
    for _ in range(ROUNDS):
        listener.reset()
        start = time.perf_counter()
        for at in range(0, len(sound), WINDOW):
            listener.accept_waveform(sound[at : at + WINDOW])
        detecting.append(time.perf_counter() - start)
    segments = []
    while not listener.empty():
        segments.append((listener.front.start, len(listener.front.samples)))
        listener.pop()
    np.savez(
        output,
        samples=samples,
        segments=segments,
        seconds=[opening, np.median(speaking), np.median(detecting)],
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
