/* Classifies a drawn digit with the model of examples/digits:
 *
 *     tensmith compile examples/digits/model.onnx -o digits.tsm
 *     cargo xtask capi
 *     cc capi/examples/digits.c -I target/c/x86_64 target/c/x86_64/libtensmith_c.a -lm -o digits
 *     ./digits digits.tsm
 */
#include <stdio.h>
#include <stdlib.h>

#include <tensmith.h>

static const char *const DRAWING[8] = {
    " .####+ ",
    " .+..#+ ",
    "    +#  ",
    "  +###+ ",
    "  +##+. ",
    "   #+   ",
    "  +#    ",
    "  #+    ",
};

static float ink(char mark) {
    return mark == '#' ? 1.0f : mark == '+' ? 0.5f : mark == '.' ? 0.25f : 0.0f;
}

static void check(tensmith_error *error) {
    if (error) {
        fprintf(stderr, "error: %s\n", tensmith_error_message(error));
        tensmith_error_free(error);
        exit(1);
    }
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s digits.tsm\n", argv[0]);
        return 2;
    }
    tensmith_model *model;
    check(tensmith_model_load(argv[1], &model));

    float pixels[64];
    for (int i = 0; i < 64; i++) {
        pixels[i] = ink(DRAWING[i / 8][i % 8]);
    }
    const int64_t shape[] = {1, 1, 8, 8};
    tensmith_value *input;
    check(tensmith_tensor_new(TENSMITH_DTYPE_F32, shape, 4, pixels, sizeof pixels, &input));

    const char *names[] = {"pixels"};
    const tensmith_value *inputs[] = {input};
    tensmith_value *output;
    check(tensmith_model_run(model, NULL, names, inputs, 1, &output, 1));

    const float *probabilities = (const float *)tensmith_tensor_data(output);
    int best = 0;
    for (int digit = 1; digit < tensmith_tensor_shape(output)[1]; digit++) {
        if (probabilities[digit] > probabilities[best]) {
            best = digit;
        }
    }
    printf("digit %d, with probability %.2f\n", best, probabilities[best]);

    tensmith_value_free(output);
    tensmith_value_free(input);
    tensmith_model_free(model);
    return 0;
}
