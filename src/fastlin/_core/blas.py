"""Finds SciPy's BLAS routines, and the functions that limit its threads."""

import ctypes
import functools
from typing import Any, NamedTuple

import threadpoolctl
from scipy.linalg import cython_blas, cython_lapack

# By preference. NumPy's own OpenBLAS adds a suffix to these names, so it is never taken.
_THREAD_CONTROLS = (
    ("scipy_openblas_get_num_threads", "scipy_openblas_set_num_threads"),
    ("flexiblas_get_num_threads", "flexiblas_set_num_threads"),
    ("openblas_get_num_threads", "openblas_set_num_threads"),
    ("MKL_Get_Max_Threads", "MKL_Set_Num_Threads"),
)


class Blas(NamedTuple):
    """Addresses of C functions. The thread controls are 0 if the library has none."""

    description: str
    sgemm: int
    dgemm: int
    dtpqrt: int
    get_threads: int
    set_threads: int


def _routine(module: Any, name: str) -> int:
    capsule = module.__pyx_capi__[name]
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    signature = get_name(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    if not signature.replace(b"char *, ", b"").startswith(b"void (int *,"):
        raise ImportError(f"fastlin needs a BLAS with 32-bit integers; SciPy's {name} is {signature!r}")
    return int(get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature))


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


@functools.cache
def find_blas() -> Blas:
    """Return the library behind ``scipy.linalg.cython_blas``."""
    routines = (
        _routine(cython_blas, "sgemm"),
        _routine(cython_blas, "dgemm"),
        _routine(cython_lapack, "dtpqrt"),
    )
    libraries = threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
    for getter, setter in _THREAD_CONTROLS:
        for library in libraries:
            if hasattr(library.dynlib, getter) and hasattr(library.dynlib, setter):
                details = library.info()
                words = (details.get(key) for key in ("internal_api", "version", "architecture"))
                controls = (_address(getattr(library.dynlib, name)) for name in (getter, setter))
                return Blas(" ".join(filter(None, words)), *routines, *controls)
    return Blas("SciPy's, on its own threads", *routines, 0, 0)
