#include "ops/tree_sweep.h"

void fl_tree_sweep(tree_search *search, const sum_table *table) {
    switch (search->view->criterion) {
    case FL_GINI: sweep_classes(search, table, FL_GINI, false); break;
    case FL_ENTROPY: sweep_classes(search, table, FL_ENTROPY, false); break;
    case FL_MISCLASSIFICATION: sweep_classes(search, table, FL_MISCLASSIFICATION, false); break;
    default:
        if (search->view->width == 1) sweep_squares(search, table, 1);
        else sweep_squares(search, table, search->view->width);
    }
}
