"""`run --by` over t-tests against a loop over ttestBF in R's BayesFactor, as whole processes that read one table.

python -m benchmarks.many_groups [GROUPS] [REPEATS]
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.many_t_tests import timed

STUDY = """
model: {extends: jzs_two_sample, hypotheses: {H0: delta == 0, H1: unconstrained%s}}
data: {x1: {column: y, where: {arm: a}}, x2: {column: y, where: {arm: b}}}
"""
LOOP = """suppressMessages(library(BayesFactor)); d <- read.csv("%s")
one <- function(g) ttestBF(g$y[g$arm == "a"], g$y[g$arm == "b"])@bayesFactor$bf
for (g in split(d, d$group)) cat(format(one(g), digits = 17), "")"""


def compare(folder, name, sizes, repeats):
    rng, table = np.random.default_rng(1), folder / "table.csv"
    lines = (
        f"{group},{arm},{y:.4f}"
        for group, pair in enumerate(sizes)
        for arm, n in zip("ab", pair, strict=True)
        for y in rng.normal(rng.normal(0, 0.4), 1, n)
    )
    table.write_text("\n".join(["group,arm,y", *lines]))
    commands = {"R": ["Rscript", "-e", (LOOP % table).replace("\n", "; ")]}
    for label, more in (("ours", ""), ("with H+ and H- too", ", H+: delta > 0, H-: delta < 0")):
        (study := folder / f"{len(more)}.yaml").write_text(STUDY % more)
        options = ["--table", table, "--by", "group", "--backends", "reference", "--json"]
        commands[label] = [sys.executable, "-m", "crossbayes", "run", study, *options]
    rounds = [[timed(command) for command in commands.values()] for _ in range(repeats)]
    times = (statistics.median(seconds for seconds, _ in own) for own in zip(*rounds, strict=True))
    rows = [run["hypotheses"]["H1"] for run in json.loads(rounds[0][1][1])["runs"]]
    gaps = np.abs([row["log_bf"] for row in rows] - np.array(rounds[0][0][1].split(), dtype=float))
    print(f"{name}:", *(f"{label} {seconds:.1f} s;" for label, seconds in zip(commands, times, strict=True)), end=" ")
    print(f"at most {gaps.max():.1e} from R, and stated errors up to {max(row['error'] for row in rows):.1e}")


def main(groups="2000", repeats="3"):
    with tempfile.TemporaryDirectory() as folder:
        compare(Path(folder), "30 and 30 rows", np.full((int(groups), 2), 30), int(repeats))
        compare(
            Path(folder), "20 to 39 rows", np.random.default_rng(0).integers(20, 40, (int(groups), 2)), int(repeats)
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
