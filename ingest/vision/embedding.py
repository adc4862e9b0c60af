"""Sending cached photos to workers, and keeping the embeddings that come back."""

import itertools
import os
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import nullcontext

from idtrail.ingest.vision import worker
from idtrail.ingest.vision.cache import PhotoCache
from idtrail.ingest.vision.checkpoint import Backbone
from idtrail.progress import progress

PHOTOS_PER_TASK = 8
# Enough to keep a cluster busy, in about 200 MB of photos.
MAX_TASKS = 256


def embed_photos(
    photo_ids: Sequence[int], cache: PhotoCache, backbone: Backbone, device: str, executor: Executor | None
) -> None:
    """Without an executor, a thread for each core does the work."""
    tasks: deque[tuple[Sequence[int], Future[list[worker.Embedding | str]]]] = deque()
    with (
        nullcontext(executor) if executor else ThreadPoolExecutor(os.process_cpu_count()) as pool,
        progress("Embedding photos", len(photo_ids), "photos") as advance,
    ):

        def keep_oldest() -> None:
            batch, task = tasks.popleft()
            cache.add_embeddings(backbone.fingerprint, zip(batch, task.result(), strict=True))
            advance(len(batch))

        try:
            for batch in itertools.batched(photo_ids, PHOTOS_PER_TASK, strict=False):
                if len(tasks) == MAX_TASKS:
                    keep_oldest()
                tasks.append((batch, pool.submit(worker.embed, backbone, device, list(map(cache.file, batch)))))
            while tasks:
                keep_oldest()
        finally:
            for _, task in tasks:
                task.cancel()
