"""One member of a batch as a full cross-checked run, and what the batch keeps of it."""

from crossbayes.backends.processes.engines import samplers_for, silent
from crossbayes.errors import CrossbayesError
from crossbayes.results.records.run import RunNumbers, RunRecord
from crossbayes.runners.execution.tasks import TaskResult
from crossbayes.studies.load import Study

_LEFT_OUT = {"study", *RunRecord.__annotations__.keys() - RunNumbers.__annotations__.keys()}


def refused(problem: str, exit_code: int) -> TaskResult:
    return {"exit_code": exit_code, "problem": problem, "retry": True}


def run_alone(study: Study, kernel_density: bool) -> TaskResult:
    from crossbayes.runners.run.whole_run import run_study

    try:
        with samplers_for(study.backends, silent, study.ports) as samplers:
            record = run_study(study, samplers, silent, kernel_density).record
    except CrossbayesError as error:
        return refused(str(error), error.exit_code)
    return kept_of(record)


def kept_of(record: RunRecord) -> TaskResult:
    checks = record["agreement"]["checks"]
    record["agreement"].update({"count": len(checks), "checks": [check for check in checks if not check["passed"]]})
    kept = {key: value for key, value in record.items() if key not in _LEFT_OUT}
    return kept | {"problem": None, "retry": bool(record["failures"])}
