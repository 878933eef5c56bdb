# What fastlin.cython_api reaches of csrc/, which is linked into this module alone.
from fastlin._core.csrc cimport fl_batch, fl_block, fl_dtype, fl_gradients, fl_loss, fl_matrix, fl_normaliser, fl_status, flag

ctypedef struct Operations:
    void (*allow_interrupts)(flag) noexcept nogil
    fl_status (*linear)(fl_dtype, const fl_matrix *, const fl_matrix *, const void *, fl_block) noexcept nogil
    fl_status (*linear_backward)(fl_dtype, const fl_matrix *, const fl_matrix *, const fl_matrix *, fl_gradients) noexcept nogil
    fl_status (*normalise)(fl_normaliser, fl_dtype, const fl_matrix *, fl_block, fl_batch) noexcept nogil
    fl_status (*sigmoid)(fl_dtype, const fl_matrix *, fl_block) noexcept nogil
    fl_status (*cross_entropy)(fl_dtype, const fl_matrix *, fl_loss *, fl_block) noexcept nogil
    fl_status (*linear_cross_entropy)(
        fl_dtype, const fl_matrix *, const fl_matrix *, const void *, fl_loss *, fl_gradients
    ) noexcept nogil

cdef Operations export_operations() except *
