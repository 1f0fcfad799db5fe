"""Reads a user's file."""

from pathlib import Path

import charset_normalizer

from crossbayes.errors import Place, StudyError, suggestion


def read_bytes(path: Path, limit: int, at: Place | None) -> bytes:
    try:
        if path.stat().st_size > limit:
            cure = "Keep large data in a table, and only the columns and rows that the study needs."
            raise StudyError(f"{path} is larger than the limit of {limit // 1_000_000:,} MB.", cure, at)
        return path.read_bytes()
    except FileNotFoundError:
        near = [file.name for file in path.parent.glob(f"*{path.suffix}")] if path.parent.is_dir() else []
        cure = suggestion(path.name, near, "files there") if near else "Check the path."
        raise StudyError(
            f"There is no file {path}.", cure + (" Paths are relative to the file that names them." if at else ""), at
        ) from None
    except (OSError, ValueError) as error:
        raise StudyError(
            f"{path} cannot be read: {getattr(error, 'strerror', error)}.", "Name a readable file.", at
        ) from None


def decode(raw: bytes, path: Path, encoding: str | None = None) -> str:
    encodings = [encoding.lower().removesuffix("-sig")] if encoding else ["utf_8", "utf_16", "cp932", "cp1252"]
    matches = charset_normalizer.from_bytes(raw, cp_isolation=encodings, threshold=10.0)
    # Bytes that are valid UTF-8 are that; the library's own ranking can take a minus sign for three Western letters.
    best = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if best is None:
        cause = f"This is not text in {encoding or 'UTF-8, UTF-16, Shift_JIS or Windows-1252'}."
        raise StudyError(cause, "Save it as UTF-8; for a table, you can also state its `encoding`.", Place(str(path)))
    return str(best).removeprefix("\ufeff")
