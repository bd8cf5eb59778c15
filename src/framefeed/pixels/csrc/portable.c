/* The row operations for any processor. */
#include "rows.h"

const RowOps *portable_ops(void) {
    static const RowOps ops = {plain_widen, plain_vertical, plain_horizontal, plain_store,
                               NULL, plain_tone_map, plain_store_exact};
    return &ops;
}
