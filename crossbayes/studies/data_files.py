"""Data by name in a JSON file, as CmdStan reads them."""

import json
from pathlib import Path
from typing import Any

from crossbayes.errors import Place, StudyError
from crossbayes.models import limits
from crossbayes.studies.files import decode, read_bytes


def read_named_data(path: Path, at: Place | None = None) -> dict[str, Any]:
    cure = 'Write it as {"n": 3, "y": [1.5, 2, 4]}. A table goes under `table`, or after --table.'
    try:
        found = json.loads(decode(read_bytes(path, limits.TABLE_FILE_BYTES, at), path))
    except json.JSONDecodeError as error:
        raise StudyError(f"This is not valid JSON: {error.msg}.", cure, Place(str(path), error.lineno)) from None
    except RecursionError:
        raise StudyError("This is nested too deeply.", cure, Place(str(path))) from None
    if not isinstance(found, dict):
        raise StudyError("This does not give its data by name.", cure, Place(str(path)))
    return found
