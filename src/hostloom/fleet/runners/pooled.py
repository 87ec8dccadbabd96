"""The options of the runners that work on several hosts at once."""

from hostloom.fleet.options import RunOptions


class PooledRunner:
    def __init__(
        self,
        num_workers: int = 20,
        per_host_timeout: float | None = None,
        timeout: float | None = None,
    ) -> None:
        if isinstance(num_workers, bool) or not isinstance(num_workers, int):
            raise TypeError(f"num_workers is a whole number, not {num_workers!r}")
        if num_workers < 1:
            raise ValueError(f"num_workers must be at least 1, not {num_workers}")
        self.num_workers = num_workers
        self.run_options = RunOptions(per_host_timeout, timeout)
