/* Which compiled code each card is given. */
#include "runtime/cuda/code.h"
#include "tests/kernels/cuda/checker.h"

#include <stdio.h>

void check_gpu_code_choice(void) {
    static const struct cuda_code list[] = {{"other", 110}, {"own", 80},  {"own", 89},
                                            {"own", 90},    {"own", 100}, {"own", 80, true},
                                            {"own", 120},   {0}};
    enum { NONE = -1, PTX = 5 };
    static const int choices[][2] = {{75, NONE}, {80, 1},  {86, 1},   {89, 2},
                                     {90, 3},    {100, 4}, {103, 4},  {110, PTX},
                                     {120, 6},   {121, 6}, {130, PTX}};
    for (int i = 0; i < LENGTH(choices); i++) {
        const struct cuda_code *code = cuda_code_find(list, "own", choices[i][0]);
        bool is_wrong = (code ? code - list : NONE) != choices[i][1];
        if (is_wrong) printf("compute capability %d\n", choices[i][0]);
        expect_within("cards given wrong code", is_wrong, 0);
    }
}
