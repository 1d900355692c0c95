"""Which repository a folder is in. It reads git's files, since starting git would slow a hook."""

from __future__ import annotations

import os
import re
from _blake2 import blake2b  # `hashlib` loads OpenSSL.

# Begins the mark of a folder's path, which counts only until the folder becomes a repository.
FOLDER = "folder:"


def claim_of(folder: str) -> dict[str, object]:
    """The arguments of `project_claim`."""
    return {"name": name_of(folder), "marks": marks_of(folder), "old_name": _name(_home(folder))}


def name_of(folder: str) -> str:
    """The name of its repository's folder, which a worktree shares, or else of the folder."""
    home = _home(folder)
    return _name(os.path.dirname(home) if home.endswith("/.bare") else home)


def _home(folder: str) -> str:
    top, git = _found(folder)
    return git.removesuffix("/.git") if git and "/worktrees/" in _read(f"{top}/.git") else top


def _name(path: str) -> str:
    """A session file may come from Windows."""
    return path.replace("\\", "/").rstrip("/").rpartition("/")[2].removesuffix(".git") or path


def marks_of(folder: str) -> list[str]:
    """Digests that tell it from others, the surest first. A folder that is gone has none."""
    top, git = _found(folder)
    if not (git or (os.path.isabs(top) and os.path.isdir(top))):
        return []
    path = FOLDER + _digest(os.path.realpath(top))
    return [*map(_digest, _identities(git)), path] if git else [path]


def _found(folder: str) -> tuple[str, str | None]:
    """The top of its working tree, and the git folder that all of its worktrees share."""
    top = folder
    while os.path.isabs(top) and top != (parent := os.path.dirname(top)):
        if os.path.exists(git := os.path.join(top, ".git")):
            if link := _read(git).strip().removeprefix("gitdir: "):
                git = os.path.normpath(os.path.join(top, link))
            return top, re.sub(r"/worktrees/[^/]+$", "", git)
        top = parent
    return folder, None


def _identities(git: str, hops: int = 3) -> list[str]:
    """Its remote, which clones share, and its git folder itself, which a rename keeps."""
    own = [os.path.realpath(git)]
    if os.path.isdir(git):
        # An inode is used again after a deletion. Git writes this file once, at the start.
        made = os.path.join(git, "description")
        own = [f"{os.stat(git).st_ino} {os.path.exists(made) and os.stat(made).st_mtime_ns}"]
    sections = re.findall(r'(?m)^\s*\[remote "(.*)"\]((?:\n(?!\s*\[).*)*)', _read(f"{git}/config"))
    for _, section in sorted(sections, key=lambda each: each[0] != "origin"):
        if found := re.search(r'(?m)^\s*url\s*=\s*"?([^"\n]+)', section):
            url = found[1].strip().removeprefix("file://")
            if not url.startswith(("/", ".")):
                return [_address(url), *own]
            source = os.path.normpath(os.path.join(os.path.dirname(git), url))
            source = f"{source}/.git" if os.path.isdir(f"{source}/.git") else source
            return [*(_identities(source, hops - 1) if hops else ()), *own]
    return own


def _address(url: str) -> str:
    """The same over SSH and HTTPS, and with no credentials."""
    _, has_scheme, rest = url.rpartition("://")
    rest = re.sub(r"^[^/]*@|[?#].*", "", rest)
    rest = re.sub(r":\d+/", "/", rest, count=1) if has_scheme else rest.replace(":", "/", 1)
    # Some hosts have another name for SSH, and Azure another path as well.
    rest = re.sub(r"^(?:www|ssh|altssh)\.|(?<=azure\.com)/v3(?=/)|/_git(?=/)", "", rest)
    return rest.replace("//", "/").rstrip("/").removesuffix(".git").lower()


def _digest(text: str) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=16).hexdigest()


def _read(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""
