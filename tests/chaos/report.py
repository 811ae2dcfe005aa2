"""The table of fault, what buyers see, and time to recover."""

from collections import Counter, defaultdict
from statistics import median

_HEADINGS = ("Fault", "Times", "New orders meanwhile", "Slowest answer, s", "Selling after, s", "Caught up after, s")


def table(outcomes):
    """Markdown. Times to recover are the median, and in brackets the worst."""
    by_name = defaultdict(list)
    for outcome in outcomes:
        by_name[outcome.fault.name].append(outcome)
    rows = [_HEADINGS, ("---",) * len(_HEADINGS), *(row(found) for _, found in sorted(by_name.items()))]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in rows)


def row(outcomes):
    slowest_s = max(max(o.during.waits_s + o.after.waits_s) for o in outcomes)
    return (
        outcomes[0].fault.name,
        str(len(outcomes)),
        _seen(outcomes),
        f"{slowest_s:.2f}",
        _spread([o.selling_s for o in outcomes]),
        _spread([o.caught_up_s for o in outcomes]),
    )


def _seen(outcomes):
    seen = Counter()
    for outcome in outcomes:
        for (step, answer), count in outcome.during.answers.items():
            if step == "buy" and not answer.startswith("409"):  # small sales sell out, fault or none
                seen["accepted" if answer.startswith("2") else answer[:3] if answer[0].isdigit() else answer] += count
    shares = ((answer, 100 * count / seen.total()) for answer, count in seen.most_common())
    return ", ".join(f"{'<1' if share < 1 else int(share)}% {answer}" for answer, share in shares)


def _spread(seconds):
    return f"{median(seconds):.1f} ({max(seconds):.1f})"
