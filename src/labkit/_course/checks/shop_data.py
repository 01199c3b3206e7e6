"""Data for a check to hand to a DAG."""

from datetime import date, timedelta
from random import Random


def skus(random: Random, count: int) -> list[str]:
    return [f"CP-{number}" for number in random.sample(range(1000, 10_000), count)]


def days(random: Random, count: int) -> list[str]:
    return [
        str(date(2020, 1, 1) + timedelta(offset)) for offset in random.sample(range(1500), count)
    ]
