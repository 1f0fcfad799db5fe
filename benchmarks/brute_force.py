"""Holds the reference against brute-force integration, on random models of one to three parameters.

python -m benchmarks.brute_force 1000 [--first SEED] [--answers FILE]
"""

import argparse
import json
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np

from crossbayes import StudyError
from tests.awkward_models import awkward_model
from tests.helpers import run


def outcome(source, seed, want):
    """A word for it, and the distance from the answer in stated errors."""
    try:
        record = run(source, seed=seed)
    except StudyError as error:
        return "refused", error.cause
    row = record["hypotheses"]["H"]
    if record["exit_code"]:
        return "flagged", row.get("reason") or record["failures"]
    missed, error = abs(row["log_evidence"] - want), row["log_evidence_error"]
    return ("right" if missed <= 5 * error + 1e-7 else "WRONG"), (missed, error)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=int)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--answers", type=Path, help="a file that keeps the brute-force values, which take the longest")
    options = parser.parse_args()
    known = options.answers and options.answers.exists()
    answers = dict(map(json.loads, options.answers.read_text().splitlines())) if known else {}
    counts, errors, seconds = Counter(), [], []
    for seed in range(options.first, options.first + options.models):
        kind, source, answer = awkward_model(seed)
        if seed not in answers:
            answers[seed] = float(answer())
            if options.answers:
                with options.answers.open("a") as file:
                    print(json.dumps([seed, answers[seed]]), file=file)
        began = time.process_time()
        word, detail = outcome(source, seed, answers[seed])
        seconds.append(time.process_time() - began)
        counts[word] += 1
        if word == "right":
            errors.append(detail)
        if word != "right" or seconds[-1] > 10:
            print(
                f"{seed} {kind}: {word} in {seconds[-1]:.1f} s, {detail}; the answer is {answers[seed]:.6g}", flush=True
            )
    missed, stated = np.transpose(errors)
    print(dict(counts))
    print(f"stated errors: median {np.median(stated):.1e}, largest {stated.max():.1e}")
    print(f"within one stated error plus 1e-7: {np.mean(missed <= stated + 1e-7):.1%}")
    print(f"CPU seconds: median {np.median(seconds):.2f}, longest {max(seconds):.0f}")
    sys.exit(bool(counts["WRONG"]) or counts["flagged"] + counts["refused"] > 0.02 * options.models)


if __name__ == "__main__":
    main()
