"""A hierarchy of 1,000 parameters: its error against the exact evidence, its time and its peak memory.

python -m benchmarks.large_hierarchy [BACKENDS]
"""

import contextlib
import sys
import threading
import time

import numpy as np
import psutil

import crossbayes
from benchmarks.problems import random_intercepts


def main():
    source, exact = random_intercepts(997, np.random.default_rng(1))
    peak, me = [0], psutil.Process()

    def watch():
        while True:
            with contextlib.suppress(psutil.Error):
                peak[0] = max(peak[0], sum(process.memory_info().rss for process in (me, *me.children(recursive=True))))
            time.sleep(0.1)

    threading.Thread(target=watch, daemon=True).start()
    began = time.perf_counter()
    result = crossbayes.run(source, backends=sys.argv[1] if len(sys.argv) > 1 else None)
    print(
        f"exit {result.exit_code}, {time.perf_counter() - began:.0f} s, "
        f"{peak[0] / 1e9:.2f} GB in all processes together"
    )
    for row in result.record["estimates"]:
        print(
            f"{row['backend']}: off by {row['log_evidence'] - exact:.4f}, error {row['log_evidence_error']:.4f}",
            row.get("reason", ""),
        )


if __name__ == "__main__":
    main()
