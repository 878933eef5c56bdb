/* Finding a node's best split among its columns, and dividing its rows accordingly. */
#include "ops/tree_sweep.h"

/* Work is counted in entries of a coded column. */
#define SORTED_WORK 5
#define COLUMN_WORK 20 /* in rows, whatever their number */
#define TASK_WORK 40000
#define MAX_SEARCH_TASKS 256

static uint64_t next_random(uint64_t *state) {
    uint64_t bits = *state += 0x9E3779B97F4A7C15u;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9u;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBu;
    return bits ^ bits >> 31;
}

static ptrdiff_t search_bytes(const fl_grower *grower, ptrdiff_t rows) {
    return fl_max(fl_tree_coded_bytes(grower, rows), fl_max(fl_tree_sorted_bytes(grower, rows), fl_tree_categories_bytes(grower, rows)));
}

ptrdiff_t fl_tree_node_bytes(const fl_grower *grower, ptrdiff_t rows) {
    const ptrdiff_t draws = grower->problem.max_features < grower->problem.x.cols ? 12 * grower->problem.x.cols : 0;
    return fl_tree_view_bytes(grower, rows) + draws + search_bytes(grower, rows) + SCRATCH_SLACK;
}

static double column_work(ptrdiff_t rows, ptrdiff_t coded, ptrdiff_t sorted) {
    return (double)(rows + COLUMN_WORK) * (double)(coded + SORTED_WORK * sorted);
}

double fl_tree_node_work(const fl_grower *grower, const tree_node *node) {
    return column_work(node->end - node->begin, grower->coded_count, grower->sorted_count + 2);
}

static ptrdiff_t task_count(double work, ptrdiff_t limit) { return work < (double)limit * TASK_WORK ? (ptrdiff_t)(work / TASK_WORK) : limit; }

/* Searching */

/* The slots to search, where NULL stands for all. A unit is a panel of coded columns, or a sorted column. */
typedef struct {
    const node_view *view;
    const int32_t *coded, *sorted;
    ptrdiff_t coded_count, sorted_count, units, tasks;
    tree_split *results;
    fl_atomic rival;
} search_job;

static void search_unit(const search_job *job, ptrdiff_t unit, tree_search *search, void *scratch) {
    const fl_grower *grower = job->view->grower;
    const ptrdiff_t panels = job->units - job->sorted_count;
    if (unit < panels) {
        int32_t slots[PANEL];
        const ptrdiff_t first = unit * PANEL, lanes = fl_min(PANEL, job->coded_count - first);
        for (ptrdiff_t j = 0; j < lanes; j++) slots[j] = job->coded ? job->coded[first + j] : (int32_t)(first + j);
        fl_tree_search_coded(search, slots, lanes, scratch);
        return;
    }
    const ptrdiff_t slot = job->sorted ? job->sorted[unit - panels] : unit - panels;
    const uint32_t *entries = entries_of(grower, slot, job->view->node);
    turn_to(search, grower->sorted[slot], 0);
    if (job->view->labels && search->bar <= 0) return; /* nothing beats a perfect split */
    if (is_categorical(grower, search->feature)) fl_tree_search_categories(search, entries, scratch);
    else fl_tree_search_sorted(search, entries, scratch);
}

/* Splits are totally ordered, so a rival's score saves work but never changes the winner. */
static void search_units(const void *context, ptrdiff_t index, void *scratch) {
    search_job *job = (search_job *)context;
    tree_search search = start_search(job->view);
    for (ptrdiff_t unit = fl_share(job->units, job->tasks, index); unit < fl_share(job->units, job->tasks, index + 1); unit++) {
        search.rival = fl_read(&job->rival);
        search_unit(job, unit, &search, scratch);
        if (search.best.score < search.rival) fl_replace(&job->rival, search.rival, search.best.score);
    }
    job->results[index] = search.best;
}

static tree_split search_columns(fl_grower *grower, search_job *job, bool shared, void *scratch) {
    tree_search search = start_search(job->view);
    job->units = fl_ceil_div(job->coded_count, PANEL) + job->sorted_count;
    job->tasks = shared ? task_count(column_work(job->view->count, job->coded_count, job->sorted_count), fl_min(job->units, MAX_SEARCH_TASKS)) : 1;
    if (job->tasks <= 1) {
        for (ptrdiff_t unit = 0; unit < job->units; unit++) search_unit(job, unit, &search, scratch);
        return search.best;
    }
    tree_split results[MAX_SEARCH_TASKS];
    job->results = results;
    fl_write(&job->rival, NO_SCORE);
    if (!run_tasks(grower, search_units, job, job->tasks, search_bytes(grower, job->view->count))) return search.best;
    for (ptrdiff_t task = 0; task < job->tasks; task++)
        if (is_better(&results[task], &search.best)) search.best = results[task];
    return search.best;
}

/* Draws `max_features` features at a time, until some can split the node. */
static tree_split search_features(fl_grower *grower, const node_view *view, bool shared, void *scratch) {
    const ptrdiff_t cols = grower->problem.x.cols, batch = grower->problem.max_features;
    search_job job = {.view = view, .coded_count = grower->coded_count, .sorted_count = grower->sorted_count};
    if (batch >= cols) return search_columns(grower, &job, shared, scratch);
    int32_t *features = take(&scratch, cols * 4), *coded = take(&scratch, batch * 4), *sorted = take(&scratch, batch * 4);
    for (int32_t feature = 0; feature < cols; feature++) features[feature] = feature;
    job.coded = coded;
    job.sorted = sorted;
    uint64_t state = ~view->node->seed;
    for (ptrdiff_t drawn = 0;;) {
        job.coded_count = job.sorted_count = 0;
        for (const ptrdiff_t end = fl_min(drawn + batch, cols); drawn < end; drawn++) {
            const ptrdiff_t pick = drawn + (ptrdiff_t)((next_random(&state) >> 32) * (uint64_t)(cols - drawn) >> 32);
            const int32_t slot = grower->slots[features[pick]];
            features[pick] = features[drawn];
            if (slot < 0) coded[job.coded_count++] = ~slot;
            else sorted[job.sorted_count++] = slot;
        }
        const tree_split best = search_columns(grower, &job, shared, scratch);
        if (best.feature >= 0 || drawn == cols) return best;
    }
}

static bool may_split(const fl_grower *grower, const tree_node *node) {
    const fl_tree_problem *problem = &grower->problem;
    if (node->depth >= problem->max_depth || node->end - node->begin < problem->min_split_rows) return false;
    return !problem->labels || problem->labels[grower->rows[node->begin]] != problem->labels[grower->rows[node->end - 1]];
}

bool fl_tree_choose_split(fl_grower *grower, tree_node *node, bool shared, void *scratch) {
    node_view view;
    if (!fl_tree_summarise(grower, node, &view, &scratch) || !may_split(grower, node) || view.weight < 2 * view.min_weight) return false;
    tree_split best = search_features(grower, &view, shared, scratch);
    const double gain = view.cost - best.cost > view.quantum ? view.cost - best.cost : 0;
    if (best.feature < 0 || (gain + view.quantum) * view.unit < grower->problem.min_gain) return false;
    if (gain == 0 && view.criterion == FL_MISCLASSIFICATION) {
        /* All splits tie, and the first would take off one row at a time. */
        fl_tree_use_criterion(&view, FL_GINI);
        if ((best = search_features(grower, &view, shared, scratch)).feature < 0) return false;
    }
    node->feature = best.feature;
    node->gain = gain * view.unit;
    node->missing_left = best.variant;
    if (grower->slots[best.feature] < 0) fl_tree_mark_coded(&view, &best, node);
    else if (!is_categorical(grower, best.feature)) fl_tree_mark_sorted(&view, &best, node);
    else if (!fl_tree_mark_categories(&view, &best, node, scratch)) {
        fail(grower, FL_NO_MEMORY);
        return false;
    }
    return true;
}

/* Dividing */

/* Each side keeps its order. An entry starts a new value if any did since the side's last one. */
static void divide_entries(uint32_t *entries, ptrdiff_t count, const uint32_t *moves, uint32_t *restrict spare) {
    uint32_t all = NEW_VALUE;
    for (ptrdiff_t i = 0; i < count; i++) all &= entries[i];
    ptrdiff_t rights = 0;
    if (all && !(entries[count - 1] & MISSING)) {
        for (ptrdiff_t i = 0; i < count; i++) {
            const uint32_t move = moves[entries[i] & POSITION];
            entries[i - rights] = spare[rights] = move >> 1 | NEW_VALUE;
            rights += move & 1;
        }
    } else {
        uint32_t new_left = NEW_VALUE, new_right = NEW_VALUE;
        for (ptrdiff_t i = 0; i < count; i++) {
            const uint32_t entry = entries[i], move = moves[entry & POSITION], moved = move >> 1 | (entry & ~POSITION);
            entries[i - rights] = moved | new_left;
            spare[rights] = moved | new_right;
            new_left = (new_left | entry) & move << 31;
            new_right = (new_right | entry) & ~move << 31;
            rights += move & 1;
        }
    }
    memcpy(entries + count - rights, spare, 4 * (size_t)rights);
}

typedef struct {
    const fl_grower *grower;
    const tree_node *node;
    ptrdiff_t tasks;
} division;

static void divide_columns(const void *context, ptrdiff_t index, void *scratch) {
    const division *job = context;
    const ptrdiff_t columns = job->grower->sorted_count, end = fl_share(columns, job->tasks, index + 1);
    for (ptrdiff_t slot = fl_share(columns, job->tasks, index); slot < end; slot++)
        divide_entries(entries_of(job->grower, slot, job->node), job->node->end - job->node->begin, job->grower->moves + job->node->begin, scratch);
}

void fl_tree_divide(fl_grower *grower, tree_node *node, bool shared, void *scratch) {
    uint32_t *rows = grower->rows + node->begin, *moves = grower->moves + node->begin, *spare = scratch, rights = 0;
    const uint32_t count = node->end - node->begin;
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t right = moves[i], lefts = i - rights;
        rows[lefts] = spare[rights] = rows[i];
        moves[i] = (lefts ^ ((lefts ^ rights) & (0 - right))) << 1 | right;
        rights += right;
    }
    memcpy(rows + count - rights, spare, 4 * (size_t)rights);

    int64_t left;
    do left = fl_read(&grower->node_count);
    while (!fl_replace(&grower->node_count, left, left + 2));
    node->left = (int32_t)left;
    tree_node *children = grower->nodes + left;
    uint64_t state = node->seed;
    for (int side = 0; side < 2; side++)
        children[side] = (tree_node){.begin = side ? node->end - rights : node->begin, .end = side ? node->end : node->end - rights,
                                     .depth = node->depth + 1, .seed = next_random(&state), .lowest = node->lowest, .highest = node->highest};
    if (!may_split(grower, &children[0]) && !may_split(grower, &children[1])) return;

    division job = {grower, node, shared ? task_count(column_work(count, 0, grower->sorted_count), fl_min(grower->sorted_count, FL_MAX_TASKS)) : 1};
    if (job.tasks > 1) run_tasks(grower, divide_columns, &job, job.tasks, 4 * (ptrdiff_t)count);
    else divide_columns(&(division){grower, node, 1}, 0, scratch);
}
