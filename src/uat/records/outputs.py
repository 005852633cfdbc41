"""Writing into the user's folders without replacing a file of theirs.

A folder's manifest lists the checksum of everything that uat has written there. A file may be replaced only while it
has one of those checksums, so a file of uat's that the user has edited is safe too.
"""

import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import quote, unquote

from uat.errors import UatError
from uat.process import write_atomically
from uat.records.release_0_1 import predates_the_manifest

MANIFEST = ".uat-files"


class OutputFolder:
    """Files go by their path within the folder, as in `figures/fit.png`."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def names(self) -> set[str]:
        """The files that uat has written here, whatever has become of them since."""
        return set(self._manifest())

    def is_ours(self, name: str) -> bool:
        path = self.root / name
        if not path.is_file():
            return False
        # The file is read first. Another process that replaces it meanwhile has entered it in the manifest by then.
        with path.open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
        manifest = self._manifest()
        return checksum in manifest[name] if name in manifest else predates_the_manifest(self.root, name)

    def check(self, names: Iterable[str]) -> None:
        """Refuse if writing these would replace a file of the user's."""
        for name in names:
            path = self.root / name
            if os.path.lexists(path) and not self.is_ours(name):
                cause = "has changed since uat wrote it" if name in self.names() else "exists, and uat did not write it"
                raise UatError(f"{path} {cause}, so it is not replaced. Move it, or choose another place to write to.")
            if path.parent.is_file():
                raise UatError(f"{path.parent} is a file, where uat needs a folder. Move it, or choose another place.")

    def write(self, files: Mapping[str, bytes]) -> None:
        """Write all of the files, or none if one is in the way."""
        self.check(files)
        self.root.mkdir(parents=True, exist_ok=True)
        # The manifest comes first and only grows, so neither a kill nor a second process leaves a file unlisted.
        entries = (f"\n{hashlib.sha256(content).hexdigest()} {quote(name)}" for name, content in files.items())
        with (self.root / MANIFEST).open("a") as manifest:
            manifest.write("".join(entries))
        for name, content in files.items():
            (self.root / name).parent.mkdir(exist_ok=True)
            write_atomically(self.root / name, content)

    def remove(self, name: str) -> None:
        """Delete the file if it is as uat wrote it."""
        if self.is_ours(name):
            (self.root / name).unlink(missing_ok=True)

    def _manifest(self) -> dict[str, set[str]]:
        path = self.root / MANIFEST
        checksums: dict[str, set[str]] = {}
        for line in path.read_text(errors="replace").split("\n") if path.is_file() else ():
            checksum, _, name = line.partition(" ")
            checksums.setdefault(unquote(name), set()).add(checksum)
        return checksums
