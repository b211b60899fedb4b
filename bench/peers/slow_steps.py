"""Time steps that may take many seconds, as qat bench does."""

import statistics
import time
from collections.abc import Callable

from timing import median_seconds, peak_mib


def print_rate(step: Callable[[], object], batch: int) -> None:
    """Print samples/s and the peak MiB. A step of over a second is timed twice, after one to warm up."""

    def timed() -> float:
        start = time.perf_counter()
        step()
        return time.perf_counter() - start

    step()
    first = timed()
    seconds = statistics.mean([first, timed()]) if first > 1 else median_seconds(step, seconds=1.0, warmup=1)
    print(batch / seconds, peak_mib())
