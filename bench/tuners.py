"""Runs Optuna's TPE on the engines that `simulations tunings` tunes, with the same launches and noise.

    cargo run --release --package simulations -- --landscapes | python3 bench/tuners.py

Needs `pip install optuna`.
"""

import json
import statistics
import sys
from collections import defaultdict
from typing import Any

import optuna  # type: ignore[import-not-found, unused-ignore]

NEAR = 0.95
SEARCHES = 5
# TPE's own default draws ten at random first, which leaves it little of so small a budget.
FIRST_RANDOM_DRAWS = [10, 4]
# A setting that it asks for again costs no launch, so it may ask this many times for each.
ASKS_FOR_A_LAUNCH = 5

Landscape = dict[str, Any]


def in_order(values: list[str]) -> list[str] | None:
    try:
        return sorted(values, key=float)
    except ValueError:
        return None


def suggest(trial: Any, name: str, values: list[str]) -> str:
    numbers = in_order(values)
    return str(
        numbers[trial.suggest_int(name, 0, len(numbers) - 1)] if numbers else trial.suggest_categorical(name, values)
    )


def search(landscape: Landscape, first_draws: int, seed: int) -> float:
    """Returns the true figure of its best trial, as a share of the best."""
    axes = {f"axis{place}": values for place, values in enumerate(landscape["axes"])}
    sampler = optuna.samplers.TPESampler(n_startup_trials=first_draws, multivariate=True, seed=seed)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    defaults = {
        name: order.index(values[0]) if (order := in_order(values)) else values[0] for name, values in axes.items()
    }
    study.enqueue_trial(defaults)
    launched: dict[int, float] = {}
    for _ in range(landscape["budget"] * ASKS_FOR_A_LAUNCH):
        trial = study.ask()
        place = landscape["settings"].index([suggest(trial, name, values) for name, values in axes.items()])
        launched[place] = landscape["launches"][place] or 0.0
        study.tell(trial, launched[place])
        if len(launched) == landscape["budget"]:
            break
    return float(landscape["truths"][max(launched, key=lambda place: launched[place])])


def main() -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    shares: dict[tuple[int, int], list[float]] = defaultdict(list)
    for number, landscape in enumerate(map(json.loads, sys.stdin)):
        for first_draws in FIRST_RANDOM_DRAWS:
            seeds = range(number * SEARCHES, (number + 1) * SEARCHES)
            shares[len(landscape["settings"]), first_draws] += [search(landscape, first_draws, seed) for seed in seeds]
    for (size, first_draws), found in shares.items():
        near = statistics.mean(share >= NEAR for share in found)
        mean = statistics.mean(found)
        print(f"space of {size}, {first_draws} random first: within 5% {near:.1%}; mean share of the best {mean:.1%}")


if __name__ == "__main__":
    main()
