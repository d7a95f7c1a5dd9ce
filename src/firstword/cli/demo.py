"""`firstword demo`."""

from pathlib import Path

from firstword.cli.options import Json, Out, Steps
from firstword.cli.printing import print_json, print_kws_results, print_results
from firstword.runtime.events import Final


def demo(out: Out = Path("runs/demo"), steps: Steps = None, as_json: Json = False) -> None:
    """Run the whole pipeline, for recognition and for keywords, on synthetic speech, in a few minutes."""
    from firstword.demo.keywords import run_keyword_demo
    from firstword.demo.run import run_demo, stream_clip
    from firstword.progress import note

    note("The demo's speech is synthetic, with a small vocabulary: its figures say nothing about real speech.")
    results = run_demo(out, steps)
    spotted = run_keyword_demo(out / "keywords", steps)
    if as_json:
        keywords = {"model": str(spotted.model.folder)} | spotted.summary()
        print_json({"model": str(out / "model"), "speech": "synthetic"} | results.summary() | {"keywords": keywords})
        return
    clip = results.utterances[0]
    print(f'Streaming "{clip.text}", {results.model.manifest.timing.chunk_ms} ms at a time')
    for seconds, event in stream_clip(results.model, clip):
        print(f"{seconds:6.2f} s  {event.text}{'  (final)' if isinstance(event, Final) else ''}")
    print("\nOn synthetic speech, in sentences that were not trained on:")
    print_results(results)
    print(f"\nSpotting {' and '.join(spotted.model.keywords)}, cut from those sentences:")
    print_kws_results(spotted)
    for task, folder in ("recognition", out), ("keywords", out / "keywords"):
        print(f"\n{task}\nmodel:  {folder / 'model'}\nreport: {folder / 'report.html'}")
