"""Reads a folder of daily Parquet files in parallel, and fits a model of a link's latency.

    python examples/traffic_model.py days        # writes 60 sample files, and runs on threads
    hostloom run examples/traffic_model.py --input folder=days --workers 4
    hostloom run examples/traffic_model.py --input folder=days --processes 4

It needs pandas, pyarrow and scikit-learn.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

import hostloom
from hostloom import ABSENT, Absent, Collect, Parallelizable, load_from, source

FEATURES = ["load", "errors"]


def day_file(folder: Path) -> Parallelizable[Path]:
    return sorted(folder.glob("*.parquet"))


@load_from.parquet(path=source("day_file"))
def samples(rows: pd.DataFrame) -> pd.DataFrame | Absent:
    """One day's complete rows. A day on which the probe was down has none."""
    complete = rows.dropna()
    return complete if len(complete) else ABSENT


def hourly(samples: pd.DataFrame) -> pd.DataFrame:
    """Only this small table outlives the day's branch."""
    return samples.groupby(samples["time"].dt.floor("h"))[[*FEATURES, "latency"]].mean()


def history(hourly: Collect[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(hourly)


def model(history: pd.DataFrame) -> LinearRegression:
    return LinearRegression().fit(history[FEATURES], history["latency"])


def fit(model: LinearRegression, history: pd.DataFrame) -> dict[str, float]:
    """The milliseconds that each feature adds, and the hours that the model has seen."""
    weights = {name: round(float(w), 1) for name, w in zip(FEATURES, model.coef_, strict=True)}
    return {**weights, "hours": len(history)}


def _write_samples(folder: Path) -> None:
    folder.mkdir(parents=True)
    dice = np.random.default_rng(1)
    for number, day in enumerate(pd.date_range("2026-01-01", periods=60)):
        load, errors = dice.random(1440), dice.poisson(0.5, 1440)
        latency = 5 + 20 * load + 3 * errors + dice.normal(0, 0.1, 1440)
        time = pd.date_range(day, periods=1440, freq="min")
        rows = {"time": time, "load": load, "errors": errors, "latency": latency}
        if number == 13:
            rows["latency"] = np.nan
        pd.DataFrame(rows).to_parquet(folder / f"{day:%Y-%m-%d}.parquet")


if __name__ == "__main__":
    days = Path(sys.argv[1] if len(sys.argv) > 1 else "days")
    if not days.exists():
        _write_samples(days)
    builder = hostloom.Builder().with_modules(sys.modules[__name__])
    driver = builder.with_threads(4).with_hooks(hostloom.Progress()).build()
    print(driver.execute(["fit"], inputs={"folder": days})["fit"])
