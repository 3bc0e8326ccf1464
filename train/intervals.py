"""Figures for tables, with their intervals."""

from scipy.stats import binomtest, chi2


def share(count: int, total: int) -> str:
    """With a 95% Wilson interval."""
    low, high = binomtest(count, total).proportion_ci(method="wilson")
    return f"{count / total:.2f} ({count} of {total}; {low:.2f} to {high:.2f})"


def hourly(count: int, hours: float) -> str:
    """With a 95% Poisson interval."""
    fewest = chi2.ppf(0.025, 2 * count) / 2 if count else 0
    most = chi2.ppf(0.975, 2 * count + 2) / 2
    interval = f"{fewest / hours:.0f} to {most / hours:.0f}"
    return f"{count / hours:.1f} ({count} in {hours:.1f} h; {interval})"
