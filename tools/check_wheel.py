"""Check what a wheel holds. Usage: check_wheel.py WHEEL"""

import sys
from pathlib import Path
from zipfile import ZipFile

MAX_BYTES = 2_000_000
NEEDED = {"py.typed", "cython_api.pxd", "cython_api.pyi", "_core/native.pyi"}

wheel = Path(sys.argv[1])
with ZipFile(wheel) as archive:
    names = {name.removeprefix("fastlin/") for name in archive.namelist() if not name.endswith("/")}

# auditwheel would have copied an OpenMP runtime or a BLAS into the wheel.
libraries = sorted(name.partition(".")[0] for name in names if ".so" in Path(name).suffixes)
faults = {
    "is not tagged manylinux": "manylinux" not in wheel.name,
    f"has over {MAX_BYTES} bytes": wheel.stat().st_size > MAX_BYTES,
    f"lacks {NEEDED - names}": not names >= NEEDED,
    f"holds the libraries {libraries}": libraries != ["_core/native", "cython_api"],
}
if found := [fault for fault, present in faults.items() if present]:
    sys.exit(f"{wheel.name} {'; '.join(found)}")
print(f"{wheel.name}: {wheel.stat().st_size} bytes, and whole")
