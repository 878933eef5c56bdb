"""Optional libraries."""

import importlib.util

_EXTRAS = {
    "pandas": "tables",
    "pyarrow": "tables",
    "openpyxl": "tables",
    "PIL": "tables",
    "matplotlib": "plot",
}


def require(purpose: str, *modules: str) -> None:
    """Raises an ImportError of one line that names what to install."""
    if missing := [module for module in modules if importlib.util.find_spec(module) is None]:
        packages = " ".join(missing).replace("PIL", "pillow")
        raise ImportError(f"{purpose} needs fastlin's {_EXTRAS[missing[0]]} extra: pip install {packages}")
