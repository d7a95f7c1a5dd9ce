import numpy as np
import onnx
import pytest
import sherpa_onnx
from helpers import masked_pass, noise, snapshot

from firstword import FirstwordError
from firstword.asr.student.sherpa import export_sherpa
from firstword.asr.teachers.retime import spikes


def sherpa_results(file, chunking, clips):
    recognizer = sherpa_onnx.OnlineRecognizer.from_wenet_ctc(
        tokens=str(file.with_name("tokens.txt")),
        model=str(file),
        chunk_size=chunking.chunk_frames,
        num_left_chunks=chunking.left_frames // chunking.chunk_frames,
    )
    for samples in clips:
        stream = recognizer.create_stream()
        stream.accept_waveform(16000, samples)
        while recognizer.is_ready(stream):
            recognizer.decode_stream(stream)
        yield recognizer.get_result_all(stream)


def test_sherpa_onnx_gives_our_words(bundle, clips, tmp_path):
    chunking = export_sherpa(bundle, tmp_path / "out")
    padded = [np.pad(samples, (0, 9000)) for _, samples in clips[:20]]
    for name in "model.onnx", "model.int8.onnx":
        results = sherpa_results(tmp_path / "out" / name, chunking, padded)
        same = [result.text.split() == u.text.split() for result, (u, _) in zip(results, clips, strict=False)]
        assert sum(same) >= 18  # the clips were chosen under our own int8 rounding

    stored = map(onnx.numpy_helper.to_array, onnx.load(tmp_path / "out/model.int8.onnx").graph.initializer)
    largest = max(int(np.abs(weight).max()) for weight in stored if weight.dtype == np.int8)
    assert 2 * 255 * largest < 2**15  # or it would saturate on a CPU without VNNI

    before = snapshot(tmp_path)
    with pytest.raises(FirstwordError, match="not an empty folder"):
        export_sherpa(bundle, tmp_path / "out")
    assert snapshot(tmp_path) == before


def test_longer_chunks_give_our_tokens_at_our_times(random_bundle, tmp_path):
    folder, network = random_bundle
    chunking, samples = export_sherpa(folder, tmp_path), noise(48000) * np.abs(noise(60, 1, 2)).repeat(800)
    (result,) = sherpa_results(tmp_path / "model.onnx", chunking, [samples])
    _, frames, _ = spikes(masked_pass(network, samples, chunking).argmax(1)[:72])
    assert len(frames) > 10
    np.testing.assert_allclose(result.timestamps, frames * 0.04, atol=1e-4)
