# Ways into this module for other compiled code.

cdef extern from "runtime/pool.h" nogil:
    """
    /* By these names threadpoolctl tells this library from others that are called "native". */
    Py_EXPORTED_SYMBOL int fastlin_get_num_threads(void) { return fl_get_threads(); }
    Py_EXPORTED_SYMBOL void fastlin_set_num_threads(int threads) { fl_set_threads(threads); }
    """
    void fl_allow_interrupts(flag)


cdef Operations export_operations() except *:
    _connect_blas()  # now, as it needs the GIL
    cdef Operations operations = Operations(
        &fl_allow_interrupts, &fl_linear, &fl_linear_backward, &fl_normalise, &fl_sigmoid, &fl_cross_entropy,
        &fl_linear_cross_entropy,
    )
    return operations
