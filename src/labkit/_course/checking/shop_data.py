"""Data for a check to hand to a DAG."""

from datetime import date, timedelta
from random import Random


def skus(random: Random, count: int) -> list[str]:
    return [f"CP-{number}" for number in random.sample(range(1000, 10_000), count)]


def days(random: Random, count: int) -> list[str]:
    return [
        str(date(2020, 1, 1) + timedelta(offset)) for offset in random.sample(range(1500), count)
    ]


def tables(random: Random, count: int) -> list[str]:
    return [f"table_{number}" for number in random.sample(range(1000, 10_000), count)]


def customers(random: Random, count: int) -> list[int]:
    """Each has a row in the database `users`."""
    return random.sample(range(1, 1001), count)


def trading_days(random: Random, count: int) -> list[str]:
    """Each has sales in the database `analytics`, and is quick to reconcile."""
    ordinary = [day for day in range(1, 31) if day != 15]
    return [f"2026-03-{day:02}" for day in random.sample(ordinary, count)]


def files(random: Random, count: int) -> list[str]:
    return [f"stock_{number}.csv" for number in random.sample(range(1000, 10_000), count)]


def campaigns(random: Random, count: int) -> list[str]:
    return [f"offer_{number}" for number in random.sample(range(1000, 10_000), count)]
