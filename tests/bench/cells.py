"""The cells and rows of the benchmark's tables."""


def duration(microseconds: float | None) -> str:
    if microseconds is None:
        return ""
    return f"{microseconds / 1000:.2f} ms" if microseconds >= 1000 else f"{microseconds:.3g} µs"


def ratio(theirs: float | None, ours: float) -> str:
    if theirs is None:
        return ""
    return f"{theirs / ours:.2f}×" if theirs < 10 * ours else f"{theirs / ours:.0f}×"


def mebibytes(size: float | None) -> str:
    return "" if size is None else f"{size / 2**20:.2f}"


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    print("|" + "---|" * len(columns))
