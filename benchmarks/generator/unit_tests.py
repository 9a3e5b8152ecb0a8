"""Unit tests that the graph's models pass."""

from benchmarks.generator.dag import Model


def unit_test(number: int, model: Model) -> dict[str, object]:
    rows = [{"id": n, "grp": n, "amount": number + n, "label": "a"} for n in range(3)]
    return {
        "name": f"unit_{number}",
        "model": model.name,
        "given": dict.fromkeys(model.upstreams, rows),
        "expect": [{"id": n, "amount": (number + n) * len(model.upstreams) % 10007} for n in range(3)],
    }
