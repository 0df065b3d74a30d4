"""Files that tools leave behind and can make again. They are never a job's work."""

from pathlib import Path

# Folders and files with these names are not committed, even in a project that forgot to ignore them.
CACHES = {
    *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".coverage"),
    *("node_modules", ".eslintcache", ".parcel-cache", ".turbo", ".DS_Store"),
}
# These names can be a project's own source, so they count only where git ignores them.
BUILT = {"build", "dist", "target", "obj", "coverage", "htmlcov", ".cache", ".gradle", ".next", ".nuxt", ".svelte-kit"}
BUILT_ENDINGS = (".pyc", ".o", ".class", ".egg-info", ".tsbuildinfo")
MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg")  # the folder that holds one is a cache or a virtual environment


def is_litter(root: str, path: str, code: str) -> bool:
    """Whether a path with this code from `git status` is one of those files. A tracked file never is."""
    parts = Path(path).parts
    if code not in ("??", "!!"):
        return False
    if CACHES.intersection(parts):
        return True
    if code == "!!" and any(part in BUILT or part.endswith(BUILT_ENDINGS) for part in parts):
        return True
    folders = [Path(root, *parts[: depth + 1]) for depth in range(len(parts))]
    return any((folder / marker).exists() for folder in folders for marker in MARKERS)
