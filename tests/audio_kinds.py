"""One sound, saved in the ways that people have audio."""

import av
import numpy as np
import soundfile

DEGRADED = ("8 bits", "16 bits, 8 kHz", "mu-law", "very quiet", "clipped")
"""They take a model that was trained for them, which the demo's is not."""
ENCODED = {
    "8 bits.wav": ("pcm_u8", 16000),
    "16 bits, 8 kHz.wav": ("pcm_s16le", 8000),
    "24 bits, 96 kHz.wav": ("pcm_s24le", 96000),
    "32 bits.wav": ("pcm_s32le", 22050),
    "float.wav": ("pcm_f32le", 44100),
    "mu-law.wav": ("pcm_mulaw", 8000),
    "запись 1.flac": ("flac", 48000),
    "录音.MP3": ("libmp3lame", 48000),  # FFmpeg 9.1 cannot encode stereo at 44.1 kHz
    "a.opus": ("libopus", 48000),
    "a.m4a": ("aac", 44100),
    "a.webm": ("libopus", 48000),
    "video.mp4": ("aac", 48000),
}


def encode(path, samples, codec, rate):
    with av.open(str(path), "w") as container:
        if path.stem == "video":
            video = container.add_stream("mpeg4", rate=1, width=16, height=16)
        stream = container.add_stream(codec, rate=rate, layout="stereo")
        frame = av.AudioFrame.from_ndarray(np.stack([samples] * 2), format="fltp", layout="stereo")
        frame.sample_rate, frame.pts = 16000, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
        if path.stem == "video":
            container.mux([*video.encode(av.VideoFrame(16, 16, "yuv420p")), *video.encode(None)])


def edited(samples):
    """What the plain WAV files hold, by their names."""
    return {
        "one silent channel": np.stack([0 * samples, samples], 1),
        "eight channels": np.stack([samples] * 8, 1),
        "very quiet": samples / 40,
        "clipped": (3 * samples).clip(-1, 1),
        "offset": 0.8 * samples + 0.15,
        "of no stated length": samples,
    }


def write_kinds(folder, samples):
    for name, form in ENCODED.items():
        encode(folder / name, samples, *form)
    soundfile.write(folder / "vorbis.ogg", samples, 16000)
    for name, changed in edited(samples).items():
        soundfile.write(folder / f"{name}.wav", changed, 16000)
    piped = bytearray((folder / "of no stated length.wav").read_bytes())
    piped[4:8] = piped[40:44] = b"\xff" * 4
    (folder / "of no stated length.wav").write_bytes(piped)
    return sorted(folder.iterdir())
