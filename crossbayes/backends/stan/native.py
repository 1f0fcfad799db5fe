"""Stan programs that people wrote themselves."""

import re
import tempfile
from pathlib import Path
from typing import Any

import cmdstanpy
import numpy as np

from crossbayes.arrays import Array
from crossbayes.backends.native import Given, NativePosterior, NativeScores, Probes, lacking
from crossbayes.backends.stan import toolchain
from crossbayes.backends.stan.model import compiled, log_prob, read_table
from crossbayes.errors import BackendError, Place, StudyError, listing
from crossbayes.models.language.labels import Labels


def _without_comments(source: str) -> str:
    return re.sub(r'//[^\n]*|/\*.*?\*/|"[^"]*"', " ", source, flags=re.DOTALL)


def _declaration(name: str, code: str) -> str:
    found = re.search(rf"(?:^|[;{{}}])([^;{{}}]*[\s\]>]{name}\s*(?:,[\w\s,]*)?);", code)
    return found[1] if found else ""


def _check_keeps_constants(model: Any) -> tuple[str, ...]:
    """Returns warnings about what only the author can know."""
    if model.stan_file is None:
        raise StudyError(
            "The Stan program's text is needed, to see that it keeps its constants.", "Give CmdStanModel a stan_file."
        )
    code, info = _without_comments(model.code()), model.src_info()
    if "~" in code or any(re.search("_lup[dm]f$", name) for name in info["distributions"]):
        cause = (
            "The program uses ~ or _lupdf, which drop constants: the posterior is right, but the evidence would be off."
        )
        raise StudyError(
            cause, "Write each as target += normal_lpdf(y | mu, sigma), and sample again.", Place(str(model.stan_file))
        )
    real_line = "normal|std_normal|cauchy|student_t|double_exponential|logistic"
    narrowed = [
        name
        for name in info["parameters"]
        if re.search(r"\b(lower|upper|(positive_)?ordered)\s*[=[]", _declaration(name, code))
    ]
    cut = [name for name in narrowed if re.search(rf"\b({real_line})_lpdf\s*\(\s*{name}\s*[|)]", code)]
    if cut and not re.search(r"_lc?cdf|log\s*\(\s*(2|0?\.5)|log2\s*\(\s*\)|lgamma", code):
        cause = (
            f"The bounds of {listing(cut)} cut its prior, and nothing renormalises it, so the evidence would be off."
        )
        raise StudyError(
            cause,
            "Add the constant: for a half-normal, target += -normal_lccdf(0 | 0, scale).",
            Place(str(model.stan_file)),
        )
    unscored = [name for name in info["parameters"] if not re.search(rf"_lpdf\s*\(\s*(\w+\s*\(\s*)?{name}\b", code)]
    if not unscored:
        return ()
    return (f"No prior was found for {listing(unscored)}: Stan gives it the density 1, which is not normalised.",)


def native_posterior(model: Any, fit: Any, data: Any) -> NativePosterior:
    warnings = _check_keeps_constants(model)
    folder = tempfile.TemporaryDirectory()
    file = Path(folder.name, "data.json")
    if isinstance(data, str | Path):
        file = Path(data)
    else:
        cmdstanpy.write_stan_json(str(file), data or {})
    recorded = fit.method_variables()["lp__"]
    try:
        rescored = model.log_prob(
            {name: value[0] for name, value in fit.stan_variables().items() if name in model.src_info()["parameters"]},
            file,
            sig_figs=17,
        )
    except RuntimeError:
        raise StudyError(
            "The program could not score its own draws.", "Pass the data that it was sampled with, as data=."
        ) from None
    if abs(rescored["lp__"][0] - recorded[0, 0]) > 0.01 + 1e-4 * abs(recorded[0, 0]):
        raise StudyError(
            "The program and data do not give the fit's own lp__.", "Pass the model and the data of this fit."
        )
    if not fit.diagnostic_files:
        fit = _continued(model, fit, file, folder.name)
    draws = len(recorded)
    tables = [read_table(Path(name)) for name in fit.diagnostic_files]
    columns = [i for i, name in enumerate(tables[0][0]) if not name.endswith("__")]
    points = np.stack([table[-draws:, columns[: len(columns) // 3]] for _, table in tables])
    names, code = [tables[0][0][i].split(".")[0] for i in columns[: len(columns) // 3]], _without_comments(model.code())
    scales = tuple(i for i, name in enumerate(names) if names.count(name) <= 6 and "lower" in _declaration(name, code))

    def gradient(at: Array, keep_alive: object = folder) -> tuple[Array, Array]:
        scores = log_prob(model.exe_file, file, at)
        return scores[:, 0], scores[:, 1:]

    return NativePosterior(points, lambda at: gradient(at)[0], gradient, scales, int(fit.divergences.sum()), warnings)


def _continued(model: Any, fit: Any, data: Path, folder: str) -> Any:
    """CmdStan records unconstrained draws only on request, so the chains go on from their ends, already tuned."""
    names, draws = model.src_info()["parameters"], fit.num_draws_sampling
    return model.sample(
        data=str(data),
        chains=fit.chains,
        inits=[
            {name: fit.stan_variable(name)[(chain + 1) * draws - 1] for name in names} for chain in range(fit.chains)
        ],
        metric=fit.metric_type,
        inv_metric=list(fit.inv_metric),
        step_size=fit.step_size.tolist(),
        adapt_engaged=False,
        iter_warmup=0,
        iter_sampling=draws,
        seed=1,
        save_diagnostics=True,
        output_dir=folder,
        show_progress=False,
    )


def _quiet(message: str) -> None:
    """The check has no progress of its own to show."""


def native_scores(file: Path, given: Given, probes: Probes) -> NativeScores:
    toolchain.ready(_quiet)
    try:
        info = cmdstanpy.compilation.src_info(str(file), {"include-paths": [str(file.parent)]})
    except ValueError as error:
        raise StudyError(
            f"Stan cannot read this program:\n{str(error)[-800:]}", "Correct it.", Place(str(file))
        ) from None
    source = re.sub(
        r'#include\s*[<"]?([^\s>"]+)[>"]?', lambda found: (file.parent / found[1]).read_text(), file.read_text()
    )
    values = {name: value.positions + 1 if isinstance(value, Labels) else value for name, value in given.items()}
    data = _declared_data(info, values, {name: value[..., 0] for name, value in probes.whole.items()}, source, file)
    executable = compiled(source, _quiet)
    model = executable.model
    with tempfile.TemporaryDirectory() as folder:
        try:
            sizes = {
                name: x[0].size
                for name, x in model.sample(
                    data, chains=1, fixed_param=True, iter_sampling=1, output_dir=folder, show_progress=False
                )
                .stan_variables()
                .items()
            }
        except RuntimeError as error:
            raise StudyError(
                f"The program rejects the study's data: {str(error)[:500]}", "Check its declarations.", Place(str(file))
            ) from None
        sizes = {name: sizes.get(name, 0) for name in info["parameters"]}
        if (points := probes.matching(sizes)) is None:
            return NativeScores(sizes, None)
        if not sizes:
            raise BackendError("CmdStan cannot evaluate a program without parameters.", "Check another hypothesis.")
        cmdstanpy.write_stan_json(path := str(Path(folder, "data.json")), data)
        scores = []
        for i in range(probes.count):
            point = {
                name: x[..., i].ravel() if info["parameters"][name]["dimensions"] else x[..., i].item()
                for name, x in points.items()
            }
            try:
                scores.append(model.log_prob(point, path, jacobian=False, sig_figs=17)["lp__"][0])
            except RuntimeError:  # outside the declared bounds
                scores.append(-np.inf)
    return NativeScores(sizes, np.nan_to_num(np.array(scores, dtype=float), nan=-np.inf, neginf=-np.inf))


def _declared_data(
    info: Any, values: dict[str, Any], parameters: dict[str, Array], source: str, file: Path
) -> dict[str, Any]:
    """A size that the study lacks, the N of vector[N] y, is read off the value that it is the size of."""
    code, sizes = _without_comments(source), dict[str, int]()
    for name, value in (parameters | values).items():
        dims = (
            re.findall(r"\[([^\]]*)\]", _declaration(name, code)) if name in info["inputs"] | info["parameters"] else []
        )
        sizes |= dict(zip((dim.strip() for part in dims for dim in part.split(",")), value.shape, strict=False))
    data = {}
    for name, declared in info["inputs"].items():
        if name not in values and name not in sizes:
            raise lacking(name, values, file)
        value = np.asarray(values.get(name, sizes.get(name)))
        data[name] = value.astype(int) if declared["type"] == "int" and (value == np.rint(value)).all() else value
    return data
