"""Trains a small video classifier on generated videos, and resumes from its checkpoint.

A square moves left, right, up or down, so no single frame gives the class away. Stop the script at
any moment and run it again: it ends with the same weights as a run that was never stopped.

    python examples/train_classifier.py [--stop-after STEPS]
"""

import argparse
from pathlib import Path

import av
import numpy as np

import framefeed as ff

try:
    import torch
    from torch import nn
except ImportError:
    raise SystemExit("This example needs PyTorch. Install framefeed[torch].") from None

DATA, CHECKPOINT = Path("framefeed-demo/moving"), Path("framefeed-demo/classifier.pt")
DIRECTIONS = {"down": (1, 0), "left": (0, -1), "right": (0, 1), "up": (-1, 0)}
EPOCHS = 8
REPEATABLE = {"x264-params": "cpu-independent=1"}  # or the videos may differ from run to run


def make_videos(folder: Path, count: int, rng: np.random.Generator) -> None:
    for name, step in DIRECTIONS.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            picture = rng.integers(0, 60, (64, 64, 3), dtype=np.uint8)
            picture[:20, :20] = rng.integers(150, 256, 3)
            start = rng.integers(64, size=2)
            with av.open(folder / name / f"{number}.mp4", "w") as output:
                stream = output.add_stream("libx264", 30, REPEATABLE, width=64, height=64)
                for tick in range(24):
                    moved = np.roll(picture, start + 2 * tick * np.array(step), axis=(0, 1))
                    output.mux(stream.encode(av.VideoFrame.from_ndarray(moved, format="rgb24")))
                output.mux(stream.encode(None))


def main(stop_after: int | None) -> None:
    if not CHECKPOINT.exists():
        make_videos(DATA / "train", 8, np.random.default_rng(0))
        make_videos(DATA / "test", 5, np.random.default_rng(1))

    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv3d(3, 16, 3),
        nn.ReLU(),
        nn.AdaptiveMaxPool3d(1),
        nn.Flatten(),
        nn.Linear(16, len(DIRECTIONS)),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    normalize = ff.Normalize(mean=0.2, std=0.25)
    options = {"batch_size": 8, "layout": "CTHW", "device": "cpu"}

    with ff.Loader(
        ff.open_dataset(DATA / "train"),
        ff.RandomClip(6, stride=2),
        transform=[ff.RandomResizedCrop(16, scale=(0.8, 1.0)), normalize],
        **options,
    ) as loader:
        parts = {"model": model, "optimizer": optimizer, "loader": loader}
        if CHECKPOINT.exists():
            for name, state in torch.load(CHECKPOINT).items():
                parts[name].load_state_dict(state)
            print(f"resuming in epoch {loader.epoch}")

        while loader.epoch < EPOCHS:
            for batch in loader:  # after loading a state, only the rest of its epoch
                loss = nn.functional.cross_entropy(model(batch.frames), batch.labels)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()

                draft = CHECKPOINT.with_suffix(".draft")
                torch.save({name: part.state_dict() for name, part in parts.items()}, draft)
                draft.replace(CHECKPOINT)
                if loader.stats["batches"] == stop_after:
                    return

    test = ff.open_dataset(DATA / "test")
    middle = ff.EvenClips(6, stride=2)
    with ff.Loader(test, middle, transform=[ff.Resize(16), normalize], **options) as loader:
        right = sum((model(batch.frames).argmax(1) == batch.labels).sum() for batch in loader)
    print(f"accuracy on unseen videos: {right / len(test):.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--stop-after", type=int, metavar="STEPS")
    main(parser.parse_args().stop_after)
