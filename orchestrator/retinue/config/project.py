"""The folders whose files speak for the project that a workspace is in."""

import os
from pathlib import Path


def project_folders(workspace: Path) -> list[Path]:
    """From the workspace up to its repository's top. Outside a repository, the workspace alone."""
    folders = [workspace, *workspace.parents]
    top = next((index for index, folder in enumerate(folders) if os.path.lexists(folder / ".git")), 0)
    return folders[: top + 1]
