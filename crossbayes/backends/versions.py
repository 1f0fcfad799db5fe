"""The installed versions of the libraries on which a result rests."""

import platform
from collections.abc import Iterable
from importlib.metadata import PackageNotFoundError, version

from crossbayes.backends.registry import REFERENCE, backend_named


def versions(packages: tuple[str, ...]) -> dict[str, str | None]:
    def installed(package: str) -> str | None:
        try:
            return version(package)
        except PackageNotFoundError:
            return None

    return {package: installed(package) for package in packages}


def versions_for(backends: Iterable[str]) -> dict[str, str | None]:
    """Of all that a result with these backends rests on."""
    own = (package for name in backends if name != REFERENCE for package in backend_named(name).packages)
    return {"python": platform.python_version(), **versions(("crossbayes", "numpy", "scipy", *own))}
