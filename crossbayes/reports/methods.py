"""A methods paragraph to paste into a paper, and the works that it cites."""
# ruff: noqa: E501  (a reference is one line)

from collections.abc import Mapping
from typing import Any

WORKS = {
    "Abril-Pla et al., 2023": "Abril-Pla, O., et al. (2023). PyMC: a modern, and comprehensive probabilistic programming framework in Python. PeerJ Computer Science, 9, e1516.",
    "Carpenter et al., 2017": "Carpenter, B., et al. (2017). Stan: a probabilistic programming language. Journal of Statistical Software, 76(1).",
    "Gelfand and Smith, 1990": "Gelfand, A. E., and Smith, A. F. M. (1990). Sampling-based approaches to calculating marginal densities. Journal of the American Statistical Association, 85, 398-409.",
    "Hoffman and Gelman, 2014": "Hoffman, M. D., and Gelman, A. (2014). The No-U-Turn sampler. Journal of Machine Learning Research, 15, 1593-1623.",
    "Jeffreys, 1961": "Jeffreys, H. (1961). Theory of Probability (3rd ed.). Oxford University Press.",
    "Lee and Wagenmakers, 2013": "Lee, M. D., and Wagenmakers, E.-J. (2013). Bayesian Cognitive Modeling. Cambridge University Press.",
    "Meng and Wong, 1996": "Meng, X.-L., and Wong, W. H. (1996). Simulating ratios of normalizing constants via a simple identity. Statistica Sinica, 6, 831-860.",
    "Phan et al., 2019": "Phan, D., Pradhan, N., and Jankowiak, M. (2019). Composable effects for flexible and accelerated probabilistic programming in NumPyro. arXiv:1912.11554.",
    "Trefethen and Weideman, 2014": "Trefethen, L. N., and Weideman, J. A. C. (2014). The exponentially convergent trapezoidal rule. SIAM Review, 56, 385-458.",
    "Verdinelli and Wasserman, 1995": "Verdinelli, I., and Wasserman, L. (1995). Computing Bayes factors using a generalization of the Savage-Dickey density ratio. Journal of the American Statistical Association, 90, 614-618.",
}  # fmt: skip
_LIBRARIES = {
    "pymc": "PyMC {pymc} (Abril-Pla et al., 2023)",
    "numpyro": "NumPyro {numpyro} (Phan et al., 2019)",
    "stan": "Stan through CmdStanPy {cmdstanpy} (Carpenter et al., 2017)",
}
_HOW = {
    "bridge": "by bridge sampling with randomised quasi-Monte Carlo points (Meng and Wong, 1996)",
    "region": "by weighting the bridge's points inside a region",
    "quadrature": "by deterministic quadrature (Trefethen and Weideman, 2014)",
    "enumeration": "by exact summation over the finite prior",
    "direct": "directly, where no parameter is free",
}


def _joined(parts: list[str]) -> str:
    return " and ".join([", ".join(parts[:-1]), parts[-1]]) if len(parts) > 1 else "".join(parts)


def methods_paragraph(record: Mapping[str, Any]) -> tuple[str, list[str]]:
    settings, versions, model = record["settings"], record["versions"], record["model"]
    methods = dict.fromkeys(row["method"] for row in record["estimates"])
    backends = [name for name in dict.fromkeys(row["backend"] for row in record["estimates"]) if name != "reference"]
    priors = [f"{name} ~ {text}" for name, text in model.get("priors", {}).items()]
    constants = [f"{name} = {text}" for name, text in model.get("constants", {}).items()]
    sentences = [
        f"We used crossbayes {versions['crossbayes']} to compute the evidence for {_joined([f'{name} ({row["statement"]})' for name, row in record['hypotheses'].items()])}."
    ]
    sentences += [f"The priors were {_joined(priors)}{f', with {_joined(constants)}' * bool(constants)}."] * bool(
        priors
    )
    if backends:
        sentences.append(
            f"The model was compiled to {_joined([_LIBRARIES[name].format(**versions) if name in _LIBRARIES else name for name in backends])}."
        )
    if record["sampling"]:
        remedies = sorted({remedy for row in record["sampling"] for remedy in row["remedies"]})
        sentences.append(
            f"Each ran {settings['chains']} chains of the No-U-Turn sampler (Hoffman and Gelman, 2014), with up to {settings['tune']} warm-up "
            f"iterations and {settings['draws']} draws a chain, from the seed {settings['seed']}"
            + (f"; runs that sampled poorly were repeated ({', '.join(remedies)})." if remedies else ".")
        )
    sentences.append(
        f"Marginal likelihoods were computed {_joined([_HOW[method] for method in methods if method in _HOW])}."
    )
    if "savage_dickey" in methods:
        sentences.append(
            "Nested hypotheses were also compared by the Savage-Dickey ratio, from conditional ordinates (Gelfand and Smith, 1990; Verdinelli and Wasserman, 1995)."
        )
    levels = list(dict.fromkeys(check["level"] for check in record["agreement"]["checks"]))
    outcome = "passed" if record["agreement"]["passed"] else "FAILED"
    sentences.append(
        f"The computations {outcome} a cross-check at the {_joined(levels)} level{'s' * (len(levels) > 1)}."
    )
    sentences.append(
        "We report the most accurate reliable estimate with its numerical error, and name its strength on Jeffreys' scale (Jeffreys, 1961; Lee and Wagenmakers, 2013)."
    )
    paragraph = " ".join(sentences)
    return paragraph, [work for citation, work in WORKS.items() if citation in paragraph]
