# softmax and its relatives, along any axes.

cdef bint view_batch(ndarray array, int first, int last, fl_block *block, ptrdiff_t *count, ptrdiff_t *stride) noexcept:
    """Axes [first, last) as columns; of the axes before and after them, one side as rows and the other as a batch."""
    block.data = array.data
    cdef bint regular = merge_axes(array, first, last, &block.cols, &block.col_stride)
    regular &= merge_axes(array, 0, first, count, stride)
    regular &= merge_axes(array, last, array.ndim, &block.rows, &block.row_stride)
    if block.rows < min(count[0], 8):  # too few rows to fill vectors
        block.rows, count[0] = count[0], block.rows
        block.row_stride, stride[0] = stride[0], block.row_stride
    return regular


cdef int normalise_axes(fl_normaliser kind, ndarray x, ndarray result, int first, int last) except -1:
    """Normalises over axes [first, last) into `result`, which keeps them."""
    cdef fl_block source, target
    cdef fl_batch batch
    cdef fl_dtype real = <fl_dtype>type_code(result)
    cdef ndarray written = result
    if cnp.PyArray_SIZE(x) == 0:
        result.fill(-np.inf)  # only logsumexp has anything to fill
        return 0
    if (x.ndim > 2 or last - first > 1) and is_fortran(x):
        return normalise_axes(kind, x.T, result.T, x.ndim - last, x.ndim - first)
    if not view_batch(x, first, last, &source, &batch.count, &batch.x_stride):
        x = np.ascontiguousarray(x)
        view_batch(x, first, last, &source, &batch.count, &batch.x_stride)
    if not view_batch(written, first, last, &target, &batch.count, &batch.out_stride):
        written = empty_like(result, real)
        view_batch(written, first, last, &target, &batch.count, &batch.out_stride)
    cdef fl_matrix matrix = fl_as_matrix(source, <fl_dtype>type_code(x))
    cdef PyThreadState *state = start(16 * cnp.PyArray_SIZE(x))
    finish(state, fl_normalise(kind, real, &matrix, target, batch))
    deliver(written, result)
    return 0


cdef object normalise(fl_normaliser kind, obj, axis, out, bint keepdims):
    cdef ndarray x = numbers(obj, "x")
    cdef int first = 0, last = x.ndim, i
    cdef npy_intp shape[64]
    cdef list axes = None
    if type(axis) is int and -x.ndim <= axis < x.ndim:
        first = <int>axis + (x.ndim if <int>axis < 0 else 0)
        last = first + 1
    elif axis is not None and not (x.ndim == 0 and axis in (0, -1)):
        axes = sorted(np.lib.array_utils.normalize_axis_tuple(axis, x.ndim))
    for i in range(x.ndim):
        reduced = kind == FL_LOGSUMEXP and (first <= i < last if axes is None else i in axes)
        shape[i] = 1 if reduced else x.shape[i]
    cdef fl_dtype real = real_for(precision(x))
    cdef ndarray result = destination(out, x.ndim, shape, real, is_fortran(x))
    if result is out and clashes(result, x):
        result = empty_like(result, real)

    if axes is None:
        normalise_axes(kind, x, result, first, last)
    else:
        # Bring the axes together, at the place of the first.
        first = axes[0] if axes else 0
        order = [*range(first), *axes, *[i for i in range(first, x.ndim) if i not in axes]]
        normalise_axes(kind, x.transpose(order), result.transpose(order), first, first + len(axes))
    if keepdims:
        return deliver(result, out)
    return result.squeeze(tuple(range(first, last) if axes is None else axes))[()]


def softmax(x, axis=-1, *, out=None):
    """Return ``exp(x) / exp(x).sum(axis)``, without overflow.

    Parameters
    ----------
    x : array
    axis : int, tuple of int or None, default -1
    out : array, optional
        May be ``x`` itself.

    Examples
    --------
    >>> softmax([3.2, 5.1, -1.7]).round(2)
    array([0.13, 0.87, 0.  ])
    """
    return normalise(FL_SOFTMAX, x, axis, out, True)


def log_softmax(x, axis=-1, *, out=None):
    """Return the logarithm of `softmax`, accurate also where a probability is nearly 0 or 1."""
    return normalise(FL_LOG_SOFTMAX, x, axis, out, True)


def logsumexp(x, axis=-1, *, bint keepdims=False):
    """Return ``log(exp(x).sum(axis))``, without overflow. The sum of nothing gives ``-inf``."""
    return normalise(FL_LOGSUMEXP, x, axis, None, keepdims)


def sigmoid(x, *, out=None):
    """Return ``1 / (1 + exp(-x))``, without overflow. ``out`` may be ``x`` itself."""
    cdef ndarray values = numbers(x, "x")
    cdef fl_dtype real = real_for(precision(values))
    cdef ndarray result = destination(out, values.ndim, values.shape, real, is_fortran(values))
    cdef ndarray written = result
    cdef fl_block source, target
    if is_fortran(values):
        values, result = values.T, result.T
    if not view_block(values, 0, &source):
        values = np.ascontiguousarray(values)
        view_block(values, 0, &source)
    cdef ndarray flat = result
    if not view_block(flat, 0, &target) or clashes(flat, values):
        flat = empty_like(result, real)
        view_block(flat, 0, &target)
    cdef fl_matrix matrix = fl_as_matrix(source, <fl_dtype>type_code(values))
    cdef PyThreadState *state = start(16 * source.cols)
    finish(state, fl_sigmoid(real, &matrix, target))
    deliver(flat, result)
    return deliver(written, out)
