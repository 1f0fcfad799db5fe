"""A methods paragraph to paste into a paper, and the works that it cites."""
# ruff: noqa: E501  (a reference is one line)

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from crossbayes.inference.methods import METHODS
from crossbayes.reports.wording import counted
from crossbayes.results.records.run import RunRecord

WORKS = {
    "Abril-Pla et al., 2023": "Abril-Pla, O., et al. (2023). PyMC: a modern, and comprehensive probabilistic programming framework in Python. PeerJ Computer Science, 9, e1516.",
    "Carpenter et al., 2017": "Carpenter, B., et al. (2017). Stan: a probabilistic programming language. Journal of Statistical Software, 76(1), 1-32.",
    "Hoffman and Gelman, 2014": "Hoffman, M. D., and Gelman, A. (2014). The No-U-Turn sampler: adaptively setting path lengths in Hamiltonian Monte Carlo. Journal of Machine Learning Research, 15, 1593-1623.",
    "Lee and Wagenmakers, 2013": "Lee, M. D., and Wagenmakers, E.-J. (2013). Bayesian Cognitive Modeling: A Practical Course. Cambridge University Press.",
    "Phan et al., 2019": "Phan, D., Pradhan, N., and Jankowiak, M. (2019). Composable effects for flexible and accelerated probabilistic programming in NumPyro. arXiv:1912.11554.",
}  # fmt: skip

_LIBRARIES = {
    "pymc": "PyMC {pymc} (Abril-Pla et al., 2023)",
    "numpyro": "NumPyro {numpyro} (Phan et al., 2019)",
    "stan": "Stan (CmdStan {cmdstan} through CmdStanPy {cmdstanpy}; Carpenter et al., 2017)",
}


def _joined(parts: Iterable[str]) -> str:
    *first, last = parts
    return f"{', '.join(first)} and {last}" if first else last


def methods_paragraph(record: RunRecord) -> tuple[str, list[str]]:
    parts = (_model, _data, _samplers, _estimators, _checks)
    paragraph = " ".join(sentence for part in parts for sentence in part(record))
    works = WORKS | {citation: work for method in METHODS.values() for citation, work in method.works.items()}
    return paragraph, [
        work for citation, work in sorted(works.items()) if citation in paragraph.replace(" (20", ", 20")
    ]


def _model(record: RunRecord) -> Iterator[str]:
    model, used = record["model"], record.get("used")  # a result of 0.2.0 does not say what was used

    def entries(section: str, sign: str) -> list[str]:
        own = model.get(section, {}).items()
        return [f"{key} {sign} {text}" for key, text in own if used is None or key.partition("[")[0] in used[section]]

    hypotheses = (f"{name} ({row['statement']})" for name, row in record["hypotheses"].items())
    yield f"We used crossbayes {record['versions']['crossbayes']} to compute the evidence for {_joined(hypotheses)}."
    if "programs" in model:
        yield "Each program's likelihood kept all its constants, and its prior was normalised numerically."
        if names := dict.fromkeys(name for row in record["hypotheses"].values() for name in row["improper"]):
            yield f"The prior of {_joined(names)} was improper, so the evidence is defined only up to its constant."
    stated = any(isinstance(each, Mapping) for each in model["hypotheses"].values())
    for noun, section in (("likelihood", "likelihoods"), ("prior", "priors")):
        if parts := entries(section, "~"):
            opening = "Where a hypothesis states no other, the" if stated else "The"
            yield f"{opening} {noun}{'s were' if len(parts) > 1 else ' was'} {_joined(parts)}."
    if parts := [*entries("deterministics", "="), *entries("prepared", "="), *entries("constants", "=")]:
        scaled = "; standardize() subtracts the mean and divides by the standard deviation"
        yield f"Here {_joined(parts)}{scaled if any('standardize(' in part for part in parts) else ''}."


def _data(record: RunRecord) -> Iterator[str]:
    variables = record["data"]["variables"].items()
    if parts := [f"{name} from {row['origin']} (n = {row['n']})" for name, row in variables if "origin" in row]:
        yield f"We took {_joined(parts)}."
    if dropped := sum(table["dropped"] for table in record["data"]["tables"]):
        yield f"We left out {dropped} {counted(dropped, 'row')} with a missing value."


def _samplers(record: RunRecord) -> Iterator[str]:
    settings, versions = record["settings"], {"cmdstan": "of an unrecorded version"} | record["versions"]
    if "programs" in record["model"]:
        yield f"The programs were run with {_joined(_LIBRARIES[name].format(**versions) for name in settings['backends'])}."
    elif backends := [
        name for name in dict.fromkeys(row["backend"] for row in record["estimates"]) if name != "reference"
    ]:
        libraries = (_LIBRARIES[name].format(**versions) if name in _LIBRARIES else name for name in backends)
        yield f"The model was compiled to {_joined(libraries)}."
    if record["failures"]:
        yield f"The {counted(len(record['failures']), 'backend')} {_joined(record['failures'])} could not run."
    if not (runs := record["sampling"]):
        return

    def span(key: Literal["warm_up", "draws_a_chain"], asked: int) -> str:
        counts = sorted({count for row in runs for count in row.get(key, [asked])})
        return " to ".join(map(str, dict.fromkeys([counts[0], counts[-1]])))

    yield (
        f"Sampling used {settings['chains']} chains of the No-U-Turn sampler (Hoffman and Gelman, 2014), with "
        f"{span('warm_up', settings['tune'])} warm-up iterations and {span('draws_a_chain', settings['draws'])} draws a chain, "
        f"from the seed {settings['seed']}."
    )
    if remedies := sorted({remedy for row in runs for remedy in row["remedies"]}):
        yield f"Runs that sampled poorly were repeated ({', '.join(remedies)})."
    if record["agreement"].get("repeated"):
        yield "Runs that first disagreed were drawn afresh, and the second draws were kept."


def _estimators(record: RunRecord) -> Iterator[str]:
    methods = [METHODS[name] for name in dict.fromkeys(row["method"] for row in record["estimates"])]
    if ways := [method.phrase for method in methods if method.phrase]:
        yield f"Marginal likelihoods were computed {_joined(ways)}."
    yield from (method.sentence for method in methods if method.sentence)


def _checks(record: RunRecord) -> Iterator[str]:
    """Only what at least two backends have computed reliably counts as cross-checked."""
    rows, agreement = record["hypotheses"], record["agreement"]
    witnesses = {
        name: {row["backend"] for row in record["estimates"] if row["hypothesis"] == name and row["reliable"]}
        for name in rows
    }
    reliable = [name for name, row in rows.items() if row["reliable"]]
    for name in (name for name in rows if name not in reliable):
        yield f"The result for {name} is UNRELIABLE: {rows[name]['reason']}."
    if not agreement["passed"]:
        levels = dict.fromkeys(check["level"] for check in agreement["checks"] if not check["passed"])
        yield f"The computations FAILED a check at the {_joined(levels)} {counted(len(levels), 'level')}."
    else:
        if crossed := [name for name in reliable if len(witnesses[name]) > 1]:
            levels = dict.fromkeys(check["level"] for check in agreement["checks"])
            yield f"The computations for {_joined(crossed)} passed a cross-check between backends at the {_joined(levels)} {counted(len(levels), 'level')}."
        if alone := [name for name in reliable if name not in crossed]:
            checked = "" if "programs" in record["model"] else "; its density was checked against the model as written"
            yield f"The evidence for {_joined(alone)} rests on one backend{checked}."
    if reliable:
        yield "We report the most accurate reliable estimate with its numerical error, and name its strength on the scale of Lee and Wagenmakers (2013)."
