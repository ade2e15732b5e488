// cli/terminal/progress.h: a bar on standard error, where that is a terminal.
#ifndef TENON_CLI_TERMINAL_PROGRESS_H
#define TENON_CLI_TERMINAL_PROGRESS_H

#include "driver/driver.h"

// NULL where there is no terminal. The bar is wiped when `arena` goes.
tn_progress *tn_open_progress(tn_arena *arena);

#endif
