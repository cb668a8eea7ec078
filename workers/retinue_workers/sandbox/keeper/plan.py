"""What the worker tells a keeper: the command, and who may do what with each path."""

import os

HIDDEN, READ, WORKSPACE, WRITE = range(4)
"""Levels of access. WORKSPACE is WRITE, less git's control files."""


def lineage(path: str) -> list[str]:
    """An absolute path and the folders above it, nearest first."""
    found = [path]
    while len(path) > 1:
        path = path.rpartition("/")[0] or "/"
        found.append(path)
    return found


class Access:
    """The rule nearest to a path decides. Without one, it can be read."""

    def __init__(self, rules: dict[str, int], git_names: tuple[str, ...]) -> None:
        self.rules = rules
        self.git_names = git_names
        self.above_rules = {folder for path in rules for folder in lineage(path)[1:]}
        # A file system that ignores case gives a protected path many spellings.
        self._protected = {path.casefold(): level for path, level in rules.items() if level <= READ}
        self._fixed = {path.casefold() for path in (*rules, *self.above_rules)}
        self.open_folders = {path for path, level in rules.items() if level == WRITE and path not in self.above_rules}
        """Writable with no exception, which Landlock can express."""
        self._brokered = {path for path, level in rules.items() if level >= WORKSPACE} - self.open_folders

    def level(self, path: str) -> int:
        for place in lineage(path):
            level = self.rules.get(place, self._protected.get(place.casefold()))
            if level == WORKSPACE and any(part in self.git_names for part in path[len(place) :].casefold().split("/")):
                return READ
            if level is not None:
                return level
        return READ

    def is_brokered(self, path: str) -> bool:
        """Whether it lies in a writable folder that has exceptions, where the keeper acts for the command."""
        return not self._brokered.isdisjoint(lineage(path))

    def is_fixed(self, path: str) -> bool:
        """Whether moving or replacing it would take a rule away from the files that it is meant for."""
        return path.casefold() in self._fixed


class Plan:
    def __init__(
        self,
        argv: list[str],
        folder: str,
        environment: dict[str, str],
        backend: str,
        network: bool,
        rules: dict[str, int],
        git_names: tuple[str, ...],
    ) -> None:
        self.argv = argv
        self.folder = folder
        self.environment = environment
        self.backend = backend
        self.network = network
        self.access = Access(rules, git_names)

    def uncovered(self) -> list[str]:
        """The hidden paths that no mount covers, less those that are missing and that the keeper keeps so."""
        hidden = [path for path, level in self.access.rules.items() if level == HIDDEN]
        if self.backend == "bubblewrap":
            return [path for path in hidden if os.path.isfile(path) and not os.path.islink(path)]
        return [path for path in hidden if os.path.exists(path) or not self.access.is_brokered(path)]
