"""Ranks that find different videos unreadable still take the same steps."""

import json
import shutil

import pytest

import framefeed as ff
from tests.loading.helpers import start_script
from tests.support import write_video

RANK = """
    import datetime, json, sys, warnings
    import torch.distributed as dist
    import framefeed as ff
    from framefeed.integrations.torch import DataLoader

    warnings.simplefilter("ignore")
    folder, rendezvous, rank = sys.argv[1], sys.argv[2], int(sys.argv[3])
    samples = [ff.Sample(f"{folder}/{number}.mp4") for number in range(8)]
    options = dict(buckets=ff.Buckets([(16, 16)], frames=[2]), on_error="skip")
    options.update(workers=0, shuffle=False)

    def run(loader):
        if rank == 1:
            dist.barrier()
        steps = len(loader)  # which waits for no other rank
        if rank == 0:
            dist.barrier()
        batches = [b["sample_index"] if type(b) is dict else b.sample_indices for b in loader]
        read = [int(index) for batch in batches for index in batch]
        return steps, len(batches), read

    early = [kind(samples, **options) for kind in (ff.Loader, DataLoader)]
    len(early[0])  # as for a schedule of learning rates, so it has planned from its own table
    timeout = datetime.timedelta(seconds=100)
    dist.init_process_group("gloo", rendezvous, timeout, world_size=2, rank=rank)
    print(json.dumps([run(loader) for loader in early]))
    dist.barrier()
    dist.destroy_process_group()
"""


@pytest.mark.slow
def test_all_ranks_follow_the_plan_of_the_first(tmp_path):
    pytest.importorskip("torch")
    video = write_video(tmp_path / "video.mp4", 4)
    ranks = []
    try:
        for rank, readable in enumerate([range(6), (0, 1, 7)]):
            (folder := tmp_path / str(rank)).mkdir()
            for number in readable:
                shutil.copy(video, folder / f"{number}.mp4")
            arguments = folder, (tmp_path / "store").as_uri(), str(rank)
            ranks.append(start_script(folder, RANK, *arguments, GLOO_SOCKET_IFNAME="lo"))
        first, second = (json.loads(rank.communicate(timeout=300)[0]) for rank in ranks)
    finally:
        for rank in ranks:
            rank.kill()

    assert first == [[3, 3, [0, 2, 4]]] * 2
    assert second == [[3, 3, [1]]] * 2


def test_ranks_that_cannot_compare_their_plans_are_warned(clips, buckets):
    samples = [*clips, ff.Sample("no/such.mp4")]
    with pytest.warns(UserWarning, match="1 of 7 samples cannot be read"):
        loader = ff.Loader(
            samples, buckets=buckets, on_error="skip", workers=0, rank=0, world_size=2
        )

    with pytest.warns(UserWarning, match="cannot compare.*framefeed index"):
        next(iter(loader))
