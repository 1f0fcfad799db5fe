"""Results on disk. A folder is written beside its place and swapped in whole, so a crash harms nothing."""

import ctypes
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from crossbayes.errors import StudyError, listing
from crossbayes.results.tables.run import TABLES, as_csv, tidy_rows

FORMAT = 1
MANIFEST, JOURNAL = "manifest.json", "journal.jsonl"
_STUDY_FILES = ("study.yaml", "data/")
_CLUTTER = (".DS_Store", "Thumbs.db")

type Writer = str | Callable[[Path], object]


@dataclass(frozen=True)
class Outcome:
    """`draws` gives an xarray DataTree by backend and hypothesis. `study` gives the files of the resolved study, and
    `priors` the curves that the plots need."""

    record: dict[str, Any]
    draws: Mapping[tuple[str, str], Callable[[], Any]]
    programs: dict[str, str]
    study: Callable[[], dict[str, str]]
    priors: Callable[[], list[dict[str, Any]]]


def manifest_of(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return {}
    return manifest if isinstance(manifest, dict) and {"crossbayes", "format", "files"} <= manifest.keys() else {}


def check_destination(folder: Path, kind: str = "run") -> None:
    """Refuses a folder that holds anything but an earlier result of this kind, before any work is done."""
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise StudyError(f"{nearest} is not a folder that can be written to.", "Choose another place for the result.")
    if not folder.exists():
        return
    if Path.cwd().is_relative_to(folder.resolve()):
        raise StudyError(
            f"{folder} is the working folder, or holds it.", "Name a new folder for the result, such as results."
        )
    manifest = manifest_of(folder)
    ours = {MANIFEST, JOURNAL, *manifest["files"]} if manifest.get("crossbayes") == kind else set()
    held = (
        path for path in folder.rglob("*") if (path.is_symlink() or not path.is_dir()) and path.name not in _CLUTTER
    )
    if stranger := next((path for path in held if path.relative_to(folder).as_posix() not in ours), None):
        raise StudyError(
            f"{folder} holds {stranger.name}, which is not part of an earlier result.", "Name a new or empty folder."
        )


def write_folder(folder: Path, kind: str, files: Mapping[str, Writer], **more: Any) -> None:
    check_destination(folder, kind)
    folder = folder.resolve()
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        _sweep(folder)
        with (
            tempfile.TemporaryDirectory(prefix=f".{folder.name}.partial-", dir=folder.parent) as scratch,
            FileLock(Path(scratch, "lock")),
        ):
            draft = Path(scratch, "draft")
            manifest = json.dumps({"crossbayes": kind, "format": FORMAT, "files": list(files), **more}, indent=1)
            for name, content in {**files, MANIFEST: manifest}.items():
                (path := draft / name).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.encode("utf-8", "replace")) if isinstance(content, str) else content(path)
                with path.open("rb") as written:
                    os.fsync(written.fileno())
            check_destination(folder, kind)
            _copy_permissions(folder, draft)
            _swap(draft, folder)
    except OSError as error:
        cure = "Free some space or choose another folder. An earlier result there is unharmed."
        raise StudyError(f"The result could not be written to {folder}: {error.strerror or error}.", cure) from None


def _copy_permissions(folder: Path, draft: Path) -> None:
    """A result holds raw data, so whoever was kept out of the earlier one stays out."""
    for new in (*draft.rglob("*"), draft):
        if (old := folder / new.relative_to(draft)).exists():
            shutil.copymode(old, new)
            try:
                os.chown(new, -1, old.stat().st_gid)
            except PermissionError:  # the group's rights must not pass to another group
                new.chmod(new.stat().st_mode & ~0o070)


def _sweep(folder: Path) -> None:
    """Removes the drafts of writers that were killed. A live writer holds its lock."""
    for scratch in folder.parent.iterdir():
        if scratch.name.startswith(f".{folder.name}.partial-") and (scratch / "draft").exists():
            try:
                with FileLock(scratch / "lock", timeout=0):
                    shutil.rmtree(scratch, ignore_errors=True)
            except Timeout:
                continue


def _swap(draft: Path, folder: Path) -> None:
    """Linux exchanges two folders in one step. Elsewhere the earlier one has another name for an instant."""
    if not folder.exists():
        draft.rename(folder)
        return
    exchange, here, flag = getattr(ctypes.CDLL(None), "renameat2", None), -100, 2  # AT_FDCWD, RENAME_EXCHANGE
    if exchange is None or exchange(here, os.fsencode(draft), here, os.fsencode(folder), flag):
        earlier = folder.rename(draft.parent.with_name(draft.parent.name.replace(".partial-", ".earlier-")))
        draft.rename(folder)
        shutil.rmtree(earlier)


def _digests(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}


def check_replaceable(folder: Path, name: str, study: Callable[[], dict[str, str]]) -> None:
    """Refuses to replace a stored study that its user has edited, or the result of another study."""
    if (manifest := manifest_of(folder)).get("crossbayes") != "run":
        return
    cure = "Name another folder, or replace it with --force (in Python, force=True)."
    paths = {
        own: folder / own for own in manifest["files"] if own.startswith(_STUDY_FILES) and (folder / own).is_file()
    }
    stored = _digests({own: path.read_bytes() for own, path in paths.items()})
    for own, path in paths.items():
        # Without digests, the times tell: the manifest is written last.
        is_newer = path.stat().st_mtime > (folder / MANIFEST).stat().st_mtime + 2
        if stored[own] != manifest["digests"].get(own) if "digests" in manifest else is_newer:
            raise StudyError(f"{path} has been edited, and the new result would replace it.", cure)
    try:
        earlier = json.loads((folder / "result.json").read_bytes())["study"]
    except (OSError, ValueError, KeyError):  # a damaged result is worth nothing
        return
    if Path(earlier).name != Path(name).name and stored != _digests(_encoded(study())):
        raise StudyError(f"{folder} holds the result of another study, {earlier}.", cure)


def _encoded(texts: Mapping[str, str]) -> dict[str, bytes]:
    return {name: text.encode("utf-8", "replace") for name, text in texts.items()}


def write_outcome(outcome: Outcome, folder: Path, pages: Mapping[str, str], force: bool = False) -> None:
    study = outcome.study()
    if not force:
        check_replaceable(folder, outcome.record["study"], lambda: study)

    def write_draws(tree: Callable[[], Any], path: Path) -> None:
        path.write_bytes(tree().to_netcdf(engine="h5netcdf"))  # HDF5 itself can crash on a full disk

    files: dict[str, Writer] = {"result.json": json.dumps(outcome.record, allow_nan=False, indent=1), **pages}
    files["priors.json"] = json.dumps(outcome.priors(), allow_nan=False)
    files |= {f"tables/{name}.csv": as_csv(rows) for name in TABLES if (rows := tidy_rows(outcome.record, name))}
    files |= {f"programs/{name}": source for name, source in outcome.programs.items()} | study
    draws, numbers = [], {name: i for i, name in enumerate(outcome.record["hypotheses"], 1)}
    for (backend, hypothesis), tree in outcome.draws.items():
        # A name may hold a slash, or differ from another only by case, so the number is what makes it unique.
        name = (
            "draws/"
            + "".join(
                c if c.isalnum() or c in "+-" else "_" for c in f"{backend}-{numbers[hypothesis]}-{hypothesis[:40]}"
            )
            + ".nc"
        )
        files[name] = partial(write_draws, tree)
        draws.append({"backend": backend, "hypothesis": hypothesis, "file": name})
    write_folder(folder, "run", files, draws=draws, digests=_digests(_encoded(study)))


def _check_format(folder: Path, manifest: Mapping[str, Any]) -> None:
    if manifest["format"] != FORMAT:
        raise StudyError(f"{folder} has format {manifest['format']}, from a newer crossbayes.", "Upgrade crossbayes.")


def read_record(folder: Path, kind: str) -> dict[str, Any]:
    """Of a benchmark, a simulation, a calibration or a batch."""
    _check_format(folder, manifest := manifest_of(folder))
    if f"{kind}.json" not in manifest["files"]:
        raise StudyError(f"{folder} holds an interrupted job.", "Run the same command again to complete it.")
    try:
        return json.loads((folder / f"{kind}.json").read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise StudyError(f"{folder} is damaged: {error}", "Run the same command again.") from None


def read_outcome(folder: Path) -> Outcome:
    """Everything is read at once, so the result outlives its folder."""
    import xarray

    manifest = manifest_of(folder)
    if manifest.get("crossbayes") != "run":
        raise StudyError(f"{folder} is not the result of a run.", "Name the folder that was given to --out.")
    _check_format(folder, manifest)
    inside = [name for name in manifest["files"] if (folder / name).resolve().is_relative_to(folder.resolve())]
    if missing := [name for name in manifest["files"] if name not in inside or not (folder / name).is_file()]:
        raise StudyError(f"{folder} lacks {listing(missing)}.", "Copy the whole folder, or run its study.yaml again.")

    def texts(*prefixes: str) -> dict[str, str]:
        return {name: (folder / name).read_text(encoding="utf-8") for name in inside if name.startswith(prefixes)}

    try:
        record, study = json.loads(texts("result.json")["result.json"]), texts(*_STUDY_FILES)
        priors = json.loads(texts("priors.json")["priors.json"])
        trees = {
            (row["backend"], row["hypothesis"]): xarray.load_datatree(folder / row["file"], engine="h5netcdf")
            for row in manifest["draws"]
            if row["file"] in inside
        }
    except (OSError, ValueError, KeyError) as error:
        raise StudyError(f"{folder} is damaged: {error}", "Run its study.yaml again.") from None
    programs = {name.removeprefix("programs/"): source for name, source in texts("programs/").items()}
    return Outcome(record, {key: tree.copy for key, tree in trees.items()}, programs, lambda: study, lambda: priors)
