/* Splits on sorted columns. The common criteria have scans whose cost per row ignores the number of classes. */
#include "ops/tree_sweep.h"

/* The left side takes the entries from `present` to `end`, and then one after another of the first `cuts`. */
typedef struct {
    const uint32_t *entries;
    ptrdiff_t cuts, present, end;
} scan;

ptrdiff_t fl_tree_sorted_bytes(const fl_grower *grower, ptrdiff_t rows) {
    (void)rows;
    return cut_list_bytes(grower);
}

/* One output, or two classes under Gini, whose cost is twice the squared error of the label. */
FL_INLINE void scan_residuals(tree_search *search, scan along, const bool weighted) {
    const node_view *view = search->view;
    const uint32_t *entries = along.entries;
    const double *residuals = view->residuals, *weights = view->weights;
    const double whole = view->weight, factor = view->labels ? 2 * whole : whole, share = view->totals[view->width - 1] / whole;
    double sum = 0, weight = 0, needed = (view->cost - search->bar) / factor;
    for (ptrdiff_t i = along.present; i < along.end; i++) {
        sum += residuals[entries[i] & POSITION];
        weight += weighted ? weights[entries[i] & POSITION] : 1;
    }
    for (ptrdiff_t i = 0; i < along.cuts; i++) {
        sum += residuals[entries[i] & POSITION];
        weight += weighted ? weights[entries[i] & POSITION] : 1;
        const double product = weighted ? weight_product(view, weight) : weight * (whole - weight);
        if (sum * sum <= needed * product || !(entries[i + 1] & NEW_VALUE)) continue;
        offer(search, view->cost - factor * sum * sum / product, i + 1 + along.end - along.present, weight, sum + share * weight);
        needed = (view->cost - search->bar) / factor;
    }
}

/* A side of n rows costs n less the sum of its classes' squared counts over n. */
static void scan_gini(tree_search *search, scan along, uint32_t *restrict counts) {
    const node_view *view = search->view;
    const uint32_t *entries = along.entries, *labels = view->labels;
    uint32_t *restrict totals = counts + view->width;
    int64_t left = 0, right = 0;
    for (ptrdiff_t k = 0; k < view->width; k++) {
        totals[k] = view->class_ends[k + 1] - view->class_ends[k];
        left += (int64_t)counts[k] * counts[k];
        right += (int64_t)(totals[k] - counts[k]) * (totals[k] - counts[k]);
    }
    const double whole = view->weight;
    double rows = (double)(along.end - along.present), needed = whole - search->bar;
    for (ptrdiff_t i = 0; i < along.cuts; i++) {
        const uint32_t k = labels[entries[i] & POSITION];
        const int64_t step = 2 * (int64_t)counts[k]++ + 1;
        left += step;
        right += step - 2 * (int64_t)totals[k];
        rows += 1;
        const double squares = (double)left * (whole - rows) + (double)right * rows, product = rows * (whole - rows);
        if (squares <= needed * product || !(entries[i + 1] & NEW_VALUE)) continue;
        offer(search, whole - squares / product, (ptrdiff_t)rows, rows, counts[view->width - 1]);
        needed = whole - search->bar;
    }
}

static void scan_entropy(tree_search *search, scan along, uint32_t *restrict counts) {
    const node_view *view = search->view;
    const uint32_t *entries = along.entries, *labels = view->labels;
    const double *logs = view->grower->xlogx;
    const ptrdiff_t count = view->count, before = along.end - along.present;
    uint32_t *restrict totals = counts + view->width;
    double cost = logs[before] + logs[count - before], bar = search->bar;
    for (ptrdiff_t k = 0; k < view->width; k++) {
        totals[k] = view->class_ends[k + 1] - view->class_ends[k];
        cost -= logs[counts[k]] + logs[totals[k] - counts[k]];
    }
    for (ptrdiff_t i = 0; i < along.cuts; i++) {
        const uint32_t k = labels[entries[i] & POSITION];
        const ptrdiff_t left = counts[k]++, right = totals[k] - left, rows = before + i;
        const double sides = (logs[rows + 1] - logs[rows]) - (logs[count - rows] - logs[count - rows - 1]);
        cost += sides - ((logs[left + 1] - logs[left]) - (logs[right] - logs[right - 1]));
        if (cost >= bar || !(entries[i + 1] & NEW_VALUE)) continue;
        offer(search, cost, rows + 1, (double)(rows + 1), counts[view->width - 1]);
        bar = search->bar;
    }
}

static void scan_any(tree_search *search, scan along, void *scratch) {
    cut_list list = start_cuts(search, scratch);
    for (ptrdiff_t i = along.present; i < along.end; i++) add_row(search->view, along.entries[i] & POSITION, list.sums);
    for (ptrdiff_t i = 0; i < along.cuts; i++) {
        add_row(search->view, along.entries[i] & POSITION, list.sums);
        if (along.entries[i + 1] & NEW_VALUE) add_cut(&list);
    }
    finish_cuts(&list);
}

static void scan_column(tree_search *search, scan along, void *scratch) {
    const node_view *view = search->view;
    if ((view->criterion == FL_SQUARED_ERROR && view->width == 1) || (view->criterion == FL_GINI && view->width == 2)) {
        if (view->weights) scan_residuals(search, along, true);
        else scan_residuals(search, along, false);
    } else if (!view->weights && (view->criterion == FL_GINI || view->criterion == FL_ENTROPY)) {
        uint32_t *counts = memset(scratch, 0, 4 * (size_t)view->width);
        for (ptrdiff_t i = along.present; i < along.end; i++) counts[view->labels[along.entries[i] & POSITION]]++;
        if (view->criterion == FL_GINI) scan_gini(search, along, counts);
        else scan_entropy(search, along, counts);
    } else scan_any(search, along, scratch);
}

static ptrdiff_t count_present(const uint32_t *entries, ptrdiff_t count) {
    while (count > 0 && entries[count - 1] & MISSING) count--;
    return count;
}

void fl_tree_search_sorted(tree_search *search, const uint32_t *entries, void *scratch) {
    const ptrdiff_t count = search->view->count, present = count_present(entries, count);
    scan_column(search, (scan){entries, fl_min(present, count - 1), present, present}, scratch);
    if (present == count || present < 2) return;
    turn_to(search, search->feature, true);
    scan_column(search, (scan){entries, present - 1, present, count}, scratch);
}

void fl_tree_mark_sorted(const node_view *view, const tree_split *split, tree_node *node) {
    const fl_grower *grower = view->grower;
    const uint32_t *entries = entries_of(grower, grower->slots[split->feature], node);
    const ptrdiff_t present = count_present(entries, view->count), right_end = split->variant ? present : view->count;
    const ptrdiff_t cut = split->rows - (view->count - right_end);
    uint32_t *moves = memset(grower->moves + node->begin, 0, 4 * (size_t)view->count);
    for (ptrdiff_t i = cut; i < right_end; i++) moves[entries[i] & POSITION] = 1;
    node->threshold = threshold_between(fl_tree_value_at(grower, view->rows[entries[cut - 1] & POSITION], split->feature),
                                        fl_tree_value_at(grower, view->rows[entries[cut] & POSITION], split->feature));
    node->has_missing = present < view->count;
}
