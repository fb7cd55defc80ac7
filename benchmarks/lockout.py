"""The probability that lockout blocks an owner's login, and that an impostor is accepted within a day.

Attempts are assumed to be independent. Takes the outcome rates that `voxseal evaluate` reports; prints Markdown.
"""

import argparse
from functools import cache

from app.services.lockout import MAX_FAILURES_PER_DAY
from app.settings import Settings


def compute_lockout_probability(accept_rate: float, reject_rate: float, half_failure_limit: int) -> float:
    """The probability of reaching the limit before the first accept. A reject counts 2, an undecided verdict 1."""

    @cache
    def compute_from(remaining: int) -> float:
        if remaining <= 0:
            return 1.0
        return reject_rate * compute_from(remaining - 2) + (1 - accept_rate - reject_rate) * compute_from(remaining - 1)

    return compute_from(half_failure_limit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "rows",
        nargs="+",
        metavar="NAME:NONTARGET_ACCEPT:TARGET_ACCEPT:TARGET_REJECT:NONTARGET_REJECT",
        help="in percent",
    )
    parser.add_argument("--max-failures", type=int, default=Settings.model_fields["max_failures"].default)
    arguments = parser.parse_args()
    lines = ["| Condition | Owner locked out, per login | Impostor accepted in a day |", "|---|---|---|"]
    for row in arguments.rows:
        name, *percents = row.split(":")
        try:
            far, target_accept_rate, target_reject_rate, nontarget_reject_rate = (float(p) / 100 for p in percents)
        except ValueError:
            parser.error(f"{row!r} must be a name and four numbers, separated by colons")
        owner_locked = compute_lockout_probability(target_accept_rate, target_reject_rate, 2 * arguments.max_failures)
        # The daily lockout starts when less than one whole failure remains.
        impostor_accepted = 1 - compute_lockout_probability(far, nontarget_reject_rate, 2 * MAX_FAILURES_PER_DAY - 1)
        lines.append(f"| {name} | {100 * owner_locked:.2g}% | {100 * impostor_accepted:.1f}% |")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
