"""Runs with empty compile caches, in turn with those of another checkout of crossbayes in the same environment.

python -m benchmarks.cold_runs CHECKOUT STUDY...
"""

import statistics
import sys
from pathlib import Path

from benchmarks.whole_runs import OURS, timed

if __name__ == "__main__":
    checkout, *studies = (Path(each).absolute() for each in sys.argv[1:])
    ratios = []
    for study in studies:
        ours, theirs = (timed([*OURS, "run", study], True, own)[0] for own in ({}, {"PYTHONPATH": str(checkout)}))
        ratios.append(ours / theirs)
        print(f"{study.stem}: {ours:.1f} s against {theirs:.1f} s", flush=True)
    print(f"geometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}")
