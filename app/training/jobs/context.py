"""The resources of a long-running job: thread pool, workers, checkpoints, progress bars and seeded generators."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.random import Generator
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn
from threadpoolctl import threadpool_limits

from app.engine.formats.container import SchemaOf, deserialize, serialize
from app.training.jobs.checkpoints import write_atomically
from app.training.jobs.workers import LocalWorkers, Workers


@dataclass(frozen=True)
class JobContext:
    directory: Path  # of checkpoints and temporary files
    seed: int
    pool: Executor
    workers: Workers
    progress: Progress

    def map[T, R](self, description: str, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Apply `function` to `items` on the thread pool, with a progress bar. Results are in input order."""
        return list(self.progress.track(self.pool.map(function, items), len(items), description=description))

    def make_rng(self, *key: object) -> Generator:
        """Return a generator that depends only on `seed` and `key`, not on the calling thread or call order."""
        return np.random.default_rng([self.seed, *(zlib.crc32(str(part).encode()) for part in key)])

    def cache_file(self, name: str, compute: Callable[[], bytes]) -> Path:
        """Return the path of checkpoint `name`, calling `compute` unless this or an earlier run has written it."""
        if not (path := self.directory / name).exists():
            write_atomically(path, compute())
        return path

    def cache_object[T](self, name: str, schema_type: type[SchemaOf[T]], compute: Callable[[], T]) -> T:
        """Like `cache_file`, for a stored type. The result is always read back, so a resumed run is identical."""
        return deserialize(schema_type, self.cache_file(name, lambda: serialize(schema_type, compute())).read_bytes())


@contextmanager
def open_job_context(seed: int, directory: Path | None = None, workers: Workers | None = None) -> Iterator[JobContext]:
    """`directory` defaults to a temporary one, and `workers` to local threads. Limits BLAS to one thread."""
    workers = workers or LocalWorkers()
    with ExitStack() as stack:
        directory = directory or Path(stack.enter_context(TemporaryDirectory(prefix="voxseal-")))
        progress = Progress(*Progress.get_default_columns(), TimeElapsedColumn(), console=Console(stderr=True))
        stack.enter_context(progress)
        stack.enter_context(threadpool_limits(1))
        pool = ThreadPoolExecutor(workers.thread_count)
        stack.callback(pool.shutdown, cancel_futures=True)
        yield JobContext(directory, seed, pool, workers, progress)
