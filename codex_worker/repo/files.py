"""Files in a folder that a worker has written to, where any name may be a link."""

import os
import shutil
import stat
from pathlib import Path


def remove(path: Path) -> None:
    """Delete whatever is at `path`, read-only folders included. Links are not followed."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    path.chmod(stat.S_IRWXU)
    for parent, folders, _ in os.walk(path):
        for name in folders:
            folder = Path(parent, name)
            if not folder.is_symlink():
                folder.chmod(stat.S_IRWXU)
    shutil.rmtree(path)


def is_file(path: Path) -> bool:
    """Whether git would see a file here. To git, a link is a file wherever it leads."""
    return path.is_symlink() or (path.exists() and not path.is_dir())


def is_real_folder(root: Path, name: str) -> bool:
    """Whether `name` is a folder under `root`, with no link on the way to it."""
    path = root / name
    return path.is_dir() and path.resolve() == root.resolve() / name


def size_of(path: Path) -> int:
    """The size of a file or of a link itself, or 0 if there is none."""
    try:
        return path.lstat().st_size
    except OSError:
        return 0
