import huggingface_hub
import pytest

import firstword
from firstword.loading import is_hub_name


def test_a_repo_id_is_fetched_from_the_hub_whose_cache_holds_links(random_bundle, monkeypatch, tmp_path):
    asked, snapshot = [], tmp_path / "snapshots/abc"
    snapshot.mkdir(parents=True)
    for path in random_bundle[0].iterdir():
        (snapshot / path.name).symlink_to(path)
    monkeypatch.setattr(huggingface_hub.constants, "HF_ASSETS_CACHE", tmp_path / "assets")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *names: asked.append(names))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, **__: str(snapshot))
    model = firstword.load("someone/their-model", precision="int8", compiled=False)
    assert model.engine.name == "onnx" and not any(path.is_symlink() for path in model.folder.iterdir())
    assert asked == [("someone/their-model", "model.json")]


def test_a_mistyped_path_is_not_sent_to_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    assert not any(map(is_hub_name, ["runs/modle", "./a/b", "/a/b", "a/b/c", "a"]))
    with pytest.raises(firstword.FirstwordError, match="no such folder"):
        firstword.load("runs/modle")


def test_a_runs_folder_stands_for_its_bundle(random_bundle):
    assert firstword.load(random_bundle[0].parent).folder == random_bundle[0]
