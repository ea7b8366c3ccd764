"""How sure a measured rate is."""

from math import sqrt

# The normal quantile of a two-sided 95% interval.
_Z = 1.959963984540054


def wilson_interval(passed: int, total: int) -> tuple[float, float]:
    """The 95% interval of a pass rate. Unlike the normal approximation, it is not empty when all or none pass."""
    if total == 0:
        return 0.0, 1.0
    centre = passed + _Z**2 / 2
    spread = _Z * sqrt(passed * (total - passed) / total + _Z**2 / 4)
    low = 0.0 if passed == 0 else (centre - spread) / (total + _Z**2)
    high = 1.0 if passed == total else (centre + spread) / (total + _Z**2)
    return low, high
