"""The outcome of `check` as JUnit XML: a suite for each study, and a case for each check."""

import re
from xml.etree import ElementTree

from crossbayes.results.records.check import CheckRecord


def _legal(text: str) -> str:
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "?", text)


def junit_xml(record: CheckRecord) -> str:
    root = ElementTree.Element("testsuites", name="crossbayes check")
    for row in record["studies"]:
        checks, problems, study = row["checks"], row["problems"], _legal(row["study"])
        counts = {
            "tests": len(checks) + len(problems),
            "failures": sum(not c["passed"] for c in checks),
            "errors": len(problems),
        }
        suite = ElementTree.SubElement(root, "testsuite", {"name": study} | {key: str(n) for key, n in counts.items()})
        for check in checks:
            name = _legal(f"{check['test']}[{check['hypothesis']}: {', '.join(check['backends'])}]")
            case = ElementTree.SubElement(suite, "testcase", classname=f"{study}.{check['level']}", name=name)
            if not check["passed"]:
                ElementTree.SubElement(case, "failure", message=_legal(check["message"]))
        for number, problem in enumerate(problems, 1):
            case = ElementTree.SubElement(suite, "testcase", classname=study, name=f"problem {number}")
            ElementTree.SubElement(case, "error", message=_legal(problem))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"
