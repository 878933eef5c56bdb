/* Whole operations. Each checks values, runs on the pool and gives the same bits at any thread count.
 * The caller checks shapes. Outputs are of type `real` and overlap no input unless that is stated. */
#ifndef FL_OPS_H
#define FL_OPS_H

#include "kernels/kernels.h"

/* out (N x C) = x (N x D) weight^T (C x D) + bias (C, or NULL). */
fl_status fl_linear(fl_dtype real, const fl_matrix *x, const fl_matrix *weight, const void *bias, fl_block out);

/* Contiguous arrays shaped like a linear layer's inputs. `x` may be NULL. */
typedef struct {
    void *x, *weight, *bias;
} fl_gradients;

fl_status fl_linear_backward(fl_dtype real, const fl_matrix *grad, const fl_matrix *x, const fl_matrix *weight,
                             fl_gradients out);

/* `count` matrices of one shape, a fixed distance apart in the input and in the output. */
typedef struct {
    ptrdiff_t count, x_stride, out_stride;
} fl_batch;

/* In these two, `out` may be x itself. Rows are not empty, and the sigmoid takes just one.
 * The curvature of one column is that of a binary classifier. */
fl_status fl_normalise(fl_normaliser kind, fl_dtype real, const fl_matrix *x, fl_block out, fl_batch batch);
fl_status fl_sigmoid(fl_dtype real, const fl_matrix *x, fl_block out);

typedef struct {
    fl_targets targets;
    bool mean;        /* divide by the targets' weight, rather than sum */
    void *row_losses; /* N, or NULL */
    double value;     /* the result */
} fl_loss;

/* grad.data may be NULL, or the logits themselves. */
fl_status fl_cross_entropy(fl_dtype real, const fl_matrix *logits, fl_loss *loss, fl_block grad);
/* The loss of fl_linear's result, and its gradients, from a bounded number of logits at a time. */
fl_status fl_linear_cross_entropy(fl_dtype real, const fl_matrix *x, const fl_matrix *weight, const void *bias,
                                  fl_loss *loss, fl_gradients out);

/* out = a b + bias (one value per column, or NULL). Fastest if b and out are row-major. */
fl_status fl_sparse_product(fl_dtype real, const fl_sparse *a, fl_block b, const void *bias, fl_block out);

/* out (2 x D) = the sums of weights * x and weights * x^2. `weights` may be NULL. */
fl_status fl_power_sums(fl_dtype real, const fl_matrix *x, const void *weights, double *out);

/* out = z^T z, where z is `count` matrices side by side. `out` is contiguous, of type `real` or float64. */
fl_status fl_gram(fl_dtype real, const fl_matrix *parts, int count, void *out, fl_dtype out_dtype);
/* Copies the upper triangle over the lower. */
fl_status fl_mirror(fl_dtype real, fl_block square);

/* Some of a classifier's parameters: class k's are in columns[starts[k] : starts[k + 1]] of its weights. */
typedef struct {
    const int64_t *starts, *columns;
} fl_coordinates;

/* The Hessian of the summed cross-entropy, in float64. A last column of `weight` beyond those of x is
 * the bias, and a single row is a binary classifier. `sample_weight` may be NULL. */
fl_status fl_hessian(const fl_matrix *x, fl_block weight, const double *sample_weight, fl_coordinates coordinates,
                     double *out);

/* Coordinate descent in shuffled order, until a sweep adds less than `tolerance` of the decrease so far.
 * `decrease` is in and out; `settled` says whether that happened within `max_sweeps`. */
fl_status fl_solve_lasso(const fl_lasso *problem, double tolerance, ptrdiff_t max_sweeps, double *decrease, bool *settled);

/* A run of mini-batches. The parameters are the weights, then one bias per class. */
typedef struct {
    const fl_matrix *dense;  /* one of these two is NULL; the weights are C x D for dense rows ... */
    const fl_sparse *sparse; /* ... and D x C for sparse ones */
    const int64_t *rows;     /* in the order of their use, which the targets share */
    ptrdiff_t row_count, batch_rows, classes;
    fl_targets targets;
    bool fit_bias;
    const double *rates; /* one per batch */
    int64_t steps_before;
    fl_step step;
} fl_batches;

/* *loss is the sum of each batch's loss before its step. */
fl_status fl_descend(fl_dtype real, const fl_batches *batches, double *loss);

/* For benchmarks: `count` floating-point operations on every thread together, or a read of `count` reals. */
fl_status fl_probe(fl_dtype real, const void *memory_or_null, ptrdiff_t count);

#endif
