"""A methods paragraph to paste into a paper, and the works that it cites."""
# ruff: noqa: E501  (a reference is one line)

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from crossbayes.inference.methods import METHODS
from crossbayes.models.formulas.response_families import RESPONSE_FAMILIES
from crossbayes.reports.wording import counted
from crossbayes.results.records.run import RunRecord

WORKS = {
    "Abril-Pla et al., 2023": "Abril-Pla, O., et al. (2023). PyMC: a modern, and comprehensive probabilistic programming framework in Python. PeerJ Computer Science, 9, e1516.",
    "Carpenter et al., 2017": "Carpenter, B., et al. (2017). Stan: a probabilistic programming language. Journal of Statistical Software, 76(1), 1-32.",
    "Bürkner, 2017": "Bürkner, P.-C. (2017). brms: an R package for Bayesian multilevel models using Stan. Journal of Statistical Software, 80(1), 1-28.",
    "Gelman et al., 2008": "Gelman, A., Jakulin, A., Pittau, M. G., and Su, Y.-S. (2008). A weakly informative default prior distribution for logistic and other regression models. Annals of Applied Statistics, 2, 1360-1383.",
    "Liang et al., 2008": "Liang, F., Paulo, R., Molina, G., Clyde, M. A., and Berger, J. O. (2008). Mixtures of g priors for Bayesian variable selection. Journal of the American Statistical Association, 103, 410-423.",
    "Westfall et al., 1997": "Westfall, P. H., Johnson, W. O., and Utts, J. M. (1997). A Bayesian perspective on the Bonferroni adjustment. Biometrika, 84, 419-427.",
    "Hoffman and Gelman, 2014": "Hoffman, M. D., and Gelman, A. (2014). The No-U-Turn sampler: adaptively setting path lengths in Hamiltonian Monte Carlo. Journal of Machine Learning Research, 15, 1593-1623.",
    "Lee and Wagenmakers, 2013": "Lee, M. D., and Wagenmakers, E.-J. (2013). Bayesian Cognitive Modeling: A Practical Course. Cambridge University Press.",
    "Phan et al., 2019": "Phan, D., Pradhan, N., and Jankowiak, M. (2019). Composable effects for flexible and accelerated probabilistic programming in NumPyro. arXiv:1912.11554.",
}  # fmt: skip

_MOST_NAMED = 12
_LIBRARIES = {
    "pymc": "PyMC {pymc} (Abril-Pla et al., 2023)",
    "pymc:nuts": "PyMC {pymc} (Abril-Pla et al., 2023) with its own sampler",
    "pymc:nutpie": "PyMC {pymc} (Abril-Pla et al., 2023) with the sampler nutpie {nutpie}",
    "numpyro": "NumPyro {numpyro} (Phan et al., 2019)",
    "numpyro:blackjax": "NumPyro {numpyro} (Phan et al., 2019) with the sampler of BlackJAX {blackjax}",
    "stan": "Stan (CmdStan {cmdstan} through CmdStanPy {cmdstanpy}; Carpenter et al., 2017)",
}


def _joined(parts: Iterable[str]) -> str:
    *first, last = parts
    return f"{', '.join(first)} and {last}" if first else last


def methods_paragraph(record: RunRecord) -> tuple[str, list[str]]:
    parts = (_opening, _formula if "formula" in record else _model, _data, _samplers, _estimators, _checks)
    paragraph = " ".join(sentence for part in parts for sentence in part(record))
    works = WORKS | {citation: work for method in METHODS.values() for citation, work in method.works.items()}
    return paragraph, [
        work for citation, work in sorted(works.items()) if citation in paragraph.replace(" (20", ", 20")
    ]


def _opening(record: RunRecord) -> Iterator[str]:
    space, model = record.get("space"), record["model"]
    rows = list(record["hypotheses"].items())[space["models"] if space else 0 :]
    parts = [f"{name} ({row['statement']})" for name, row in rows]
    if space:
        terms = _joined(model["terms"]) if model["terms"] else ""
        which = {
            "all": f"the {space['models']:,} models with some of the terms {terms}, in which an interaction had all its lower terms",
            "top": f"the models with none of the terms {terms}, with all of them, and with all but one",
            "none": f"the models with and without the {counted(len(model['terms']), 'term')} {terms}",
        }
        parts, added = [which[space["compare"]] if terms else "one model"], parts
    yield f"We used crossbayes {record['versions']['crossbayes']} to compute the evidence for {_joined(parts)}."
    if space and added:
        yield f"We also tested {_joined(added)}."
    if space and record["families"]:
        stated = model.get("prior_probabilities")
        how = (
            "a beta-binomial(1, 1) prior on their size"
            if isinstance(stated, str)
            else "stated prior probabilities"
            if stated
            else "equal prior probabilities"
        )
        yield f"Inclusion Bayes factors and estimates were averaged over the models, with {how}."


def _formula(record: RunRecord) -> Iterator[str]:
    formula, model = record["formula"], record["model"]
    kept = f", and {_joined(formula['keep'])} stayed in every model" if formula["keep"] else ""
    yield f"The full model was {formula['formula']}, of the family {formula['family']}{kept}."
    constants = [f"{name} = {value:.3g}" for name, value in record["constants"].items() if isinstance(value, float)]
    scales, has_groups = f", with {_joined(constants)}" if constants else "", formula["groups"]
    opening = "Except as follows, the priors" if formula["own_priors"] else "The priors"
    if RESPONSE_FAMILIES[formula["family"]].has_sigma:
        sources = "Rouder et al., 2012" + ("; Liang et al., 2008" if "covariate" in formula["columns"].values() else "")
        yield f"{opening} were the default g priors on effects in units of sigma ({sources}){scales}. The intercept was flat and sigma had Jeffreys' prior."
    else:
        groups = (
            " and half Student's t with 3 degrees of freedom on the sds between groups (Bürkner, 2017)"
            if has_groups
            else ""
        )
        yield f"{opening} were Cauchy on the standardised effects, with a scale of 10 for the intercept (Gelman et al., 2008){groups}{scales}."
    if formula["own_priors"]:
        yield f"We replaced them with {_joined(f'{name} ~ {law}' for name, law in formula['own_priors'].items())}."
    further = [
        key
        for key in model["priors"]
        if key.startswith(("R_", "df", "shape")) and key.partition("[")[0] not in formula["own_priors"]
    ]
    if further:
        yield f"Further, {_joined(f'{key.partition("[")[0]} ~ {model["priors"][key]}' for key in further)}."
    if record.get("post_hoc"):
        yield "Pairs of levels were compared on their own rows, with prior odds corrected for multiplicity (Westfall et al., 1997)."


def _model(record: RunRecord) -> Iterator[str]:
    model, used = record["model"], record.get("used")  # a result of 0.2.0 does not say what was used

    def entries(section: str, sign: str) -> list[str]:
        own = model.get(section, {}).items()
        return [f"{key} {sign} {text}" for key, text in own if used is None or key.partition("[")[0] in used[section]]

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
    if "formula" in record and all(row.get("origin", name).strip("`") == name.strip("`") for name, row in variables):
        yield f"The data had {next(iter(variables))[1]['n']:,} rows."
    elif parts := [f"{name} from {row['origin']} (n = {row['n']})" for name, row in variables if "origin" in row]:
        yield f"We took {_joined(parts)}."
    if dropped := sum(table["dropped"] for table in record["data"]["tables"]):
        yield f"We left out {dropped} {counted(dropped, 'row')} with a missing value."


def _samplers(record: RunRecord) -> Iterator[str]:
    settings, versions = record["settings"], {"cmdstan": "of an unrecorded version"} | record["versions"]

    def library(name: str) -> str:
        by_nutpie = name == "pymc" and "nutpie" in versions and versions["crossbayes"] != "0.2.0"
        return _LIBRARIES["pymc:nutpie" if by_nutpie else name].format(**versions) if name in _LIBRARIES else name

    if "programs" in record["model"]:
        yield f"The programs were run with {_joined(map(library, settings['backends']))}."
    elif backends := [
        name for name in dict.fromkeys(row["backend"] for row in record["estimates"]) if name != "reference"
    ]:
        yield f"The model was compiled to {_joined(map(library, backends))}."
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
    witnesses: dict[str, set[str]] = {name: set() for name in rows}
    for each in (each for each in record["estimates"] if each["reliable"]):
        witnesses[each["hypothesis"]].add(each["backend"])
    reliable, doubts = ([name for name, row in rows.items() if row["reliable"] == sound] for sound in (True, False))
    for name in doubts[:_MOST_NAMED]:
        yield f"The result for {name} is UNRELIABLE: {rows[name]['reason']}."
    if len(doubts) > _MOST_NAMED:
        yield f"So are {len(doubts) - _MOST_NAMED:,} more."

    def named(names: list[str]) -> str:
        if "space" not in record:
            return _joined(names)
        return (
            f"{len(names):,} {counted(len(names), 'model')}"
            if len(names) > 4
            else _joined(f"'{name}'" for name in names)
        )

    if not agreement["passed"]:
        levels = dict.fromkeys(check["level"] for check in agreement["checks"] if not check["passed"])
        yield f"The computations FAILED a check at the {_joined(levels)} {counted(len(levels), 'level')}."
    else:
        if crossed := [name for name in reliable if len(witnesses[name]) > 1]:
            levels = dict.fromkeys(check["level"] for check in agreement["checks"])
            yield f"The computations for {named(crossed)} passed a cross-check between backends at the {_joined(levels)} {counted(len(levels), 'level')}."
        if alone := [name for name in reliable if name not in crossed]:
            checked = "" if "programs" in record["model"] else "; its density was checked against the model as written"
            checked += ", in a sample of them" if "space" in record and len(alone) > 3 else ""
            yield f"The evidence for {named(alone)} rests on one backend{checked}."
    if reliable:
        yield "We report the most accurate reliable estimate with its numerical error, and name its strength on the scale of Lee and Wagenmakers (2013)."
