"""What the cache's tests share."""

import framefeed as ff
from tests.loading.helpers import contents

CROP = [ff.RandomResizedCrop(32), ff.RandomHorizontalFlip()]


def run(dataset, cache, sampler=ff.RandomClip(6, stride=3), epochs=1, **options):  # noqa: B008
    """The contents of every batch, and the numbers of hits and of misses."""
    options = {"transform": CROP, "workers": 0, **options}
    with ff.Loader(dataset, sampler, cache=cache, **options) as loader:
        batches = [contents(batch) for _ in range(epochs) for batch in loader]
    return batches, (loader.stats["cache_hits"], loader.stats["cache_misses"])


def entries(cache):
    return sorted(cache.folder.rglob("*.ffc"))


def bytes_in(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
