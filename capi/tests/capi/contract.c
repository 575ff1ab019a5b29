/* Holds the library to what its header says, on contract.tsir, stream.tsir and words.tsir. */
#define _POSIX_C_SOURCE 200809L

#include <tensmith.h>

#include <assert.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { X, TRIPS, AT, STEP, LIST, INPUTS };
enum { Y, PICKED, SAME, OUTPUTS };

static tensmith_model *model;
static const int64_t ONE_ROW[] = {1, 2};

#define OK(call) expect(call, TENSMITH_OK, "", __LINE__)
#define FAILS(call, code, words) expect(call, TENSMITH_ERROR_##code, words, __LINE__)

static void expect(tensmith_error *error, tensmith_code code, const char *words, int line) {
    const char *message = tensmith_error_message(error);
    if (tensmith_error_code(error) != code || !strstr(message, words)) {
        fprintf(stderr, "line %d: code %d: %s\n", line, (int)tensmith_error_code(error), message);
        exit(1);
    }
    tensmith_error_free(error);
}

static tensmith_value *rows(const void *data, int64_t count) {
    const int64_t shape[] = {count, 2};
    tensmith_value *tensor;
    OK(tensmith_tensor_new(TENSMITH_DTYPE_F32, shape, 2, data, 8 * (size_t)count, &tensor));
    return tensor;
}

static float element(const tensmith_value *tensor, size_t index) {
    return ((const float *)tensmith_tensor_data(tensor))[index];
}

static void free_all(tensmith_value **outputs) {
    for (int i = 0; i < OUTPUTS; i++) tensmith_value_free(outputs[i]);
}

/* Runs with the inputs in order, and keeps only `y`. */
static tensmith_error *run(const tensmith_run_options *options, const tensmith_value *x,
                           int64_t trips, int64_t at, tensmith_value **y) {
    tensmith_value *scalars[2], *outputs[OUTPUTS];
    OK(tensmith_tensor_new(TENSMITH_DTYPE_I64, NULL, 0, &trips, 8, &scalars[0]));
    OK(tensmith_tensor_new(TENSMITH_DTYPE_I64, NULL, 0, &at, 8, &scalars[1]));
    const tensmith_value *inputs[] = {x, scalars[0], scalars[1], NULL};
    memset(outputs, 0xff, sizeof outputs);
    tensmith_error *error = tensmith_model_run(model, options, NULL, inputs, 4, outputs, OUTPUTS);
    assert(error ? !outputs[Y] && !outputs[SAME] : outputs[Y] && outputs[SAME]);
    assert(tensmith_value_kind(outputs[SAME]) == TENSMITH_KIND_NONE);
    *y = outputs[Y];
    outputs[Y] = NULL;
    free_all(outputs);
    tensmith_value_free(scalars[0]);
    tensmith_value_free(scalars[1]);
    return error;
}

static void the_signature_is_described(void) {
    assert(tensmith_model_input_count(model) == INPUTS && !tensmith_model_input(model, INPUTS));
    assert(tensmith_model_output_count(model) == OUTPUTS && !tensmith_model_output(model, OUTPUTS));
    const tensmith_port *x = tensmith_model_input(model, X);
    assert(!strcmp(tensmith_port_name(x), "x") && !tensmith_port_is_optional(x));
    assert(tensmith_port_kind(x) == TENSMITH_KIND_TENSOR && tensmith_port_rank(x) == 2);
    assert(!strcmp(tensmith_dtype_name(tensmith_port_dtype(x)), "f32"));
    assert(tensmith_port_dim(x, 0) == -1 && !strcmp(tensmith_port_dim_name(x, 0), "n"));
    assert(tensmith_port_dim(x, 1) == 2 && !tensmith_port_dim_name(x, 1));
    assert(tensmith_port_dim(x, 2) == -1 && !tensmith_port_dim_name(x, 2));
    assert(tensmith_port_is_optional(tensmith_model_input(model, STEP)));
    const tensmith_port *same = tensmith_model_output(model, SAME);
    assert(tensmith_port_kind(same) == TENSMITH_KIND_SEQUENCE && tensmith_port_rank(same) == -1);
    assert(tensmith_port_is_optional(same) && tensmith_dtype_size(tensmith_port_dtype(same)) == 4);
}

static void data_is_borrowed_and_outputs_are_owned(void) {
    /* The second offset is misaligned. */
    for (int offset = 0; offset < 2; offset++) {
        char *memory = malloc(8 + offset), *data = memory + offset;
        tensmith_value *x = rows(data, 1), *first, *second, *third;
        assert(tensmith_tensor_data(x) == data);
        memcpy(data, (float[]){1, 2}, 8);
        OK(run(NULL, x, 0, 0, &first)); /* With no trip, `y` is `x`. */
        memcpy(data, (float[]){10, 20}, 8);
        OK(run(NULL, x, 2, 0, &second));
        assert(!memcmp(data, (float[]){10, 20}, 8));
        tensmith_value_free(x);
        free(memory);

        OK(run(NULL, second, 2, 0, &third));
        assert(element(first, 1) == 2 && element(second, 1) == 21 && element(third, 1) == 22);
        assert(tensmith_tensor_dtype(third) == TENSMITH_DTYPE_F32);
        assert(tensmith_tensor_rank(third) == 2 && tensmith_tensor_bytes(third) == 8);
        assert(!memcmp(tensmith_tensor_shape(third), ONE_ROW, sizeof ONE_ROW));
        free_all((tensmith_value *[]){first, second, third});
    }
}

static void inputs_go_by_name_and_may_be_sequences(void) {
    float data[] = {1, 2, 3, 4};
    int64_t one = 1;
    tensmith_value *x = rows(data, 2), *empty = rows(NULL, 0), *trips, *list, *outputs[OUTPUTS];
    OK(tensmith_tensor_new(TENSMITH_DTYPE_I64, NULL, 0, &one, 8, &trips));
    OK(tensmith_sequence_new((const tensmith_value *[]){empty, x}, 2, &list));
    tensmith_value *in_place = empty;
    OK(tensmith_sequence_new((const tensmith_value *const *)&in_place, 1, &in_place));
    assert(tensmith_sequence_length(in_place) == 1);
    tensmith_value_free(in_place);
    tensmith_value_free(empty);
    FAILS(tensmith_sequence_new((const tensmith_value *[]){list}, 1, &empty), ARGUMENT, "a tensor");

    const char *names[] = {"list", "trips", "x"};
    const tensmith_value *inputs[] = {list, trips, x};
    OK(tensmith_model_run(model, NULL, names, inputs, 3, outputs, OUTPUTS));
    data[3] = 0;
    const tensmith_value *same = outputs[SAME];
    assert(element(outputs[Y], 3) == 4.5f && element(outputs[PICKED], 0) == 1);
    assert(tensmith_value_kind(same) == TENSMITH_KIND_SEQUENCE && !tensmith_tensor_data(same));
    assert(tensmith_sequence_length(same) == 2 && !tensmith_sequence_at(same, 2));
    assert(element(tensmith_sequence_at(same, 1), 3) == 4);
    free_all(outputs);

    FAILS(tensmith_model_run(model, NULL, names, inputs, 2, outputs, OUTPUTS), INPUT, "missing");
    FAILS(tensmith_model_run(model, NULL, NULL, inputs, 3, outputs, OUTPUTS), INPUT, "`x`");
    FAILS(tensmith_model_run(model, NULL, names, inputs, 3, outputs, 2), ARGUMENT, "output_count");
    FAILS(tensmith_model_run(model, NULL, names, inputs, 3, NULL, OUTPUTS), ARGUMENT, "outputs");
    FAILS(tensmith_model_run(model, NULL, names, NULL, 3, outputs, OUTPUTS), ARGUMENT, "inputs");
    FAILS(tensmith_model_run(NULL, NULL, names, inputs, 3, outputs, OUTPUTS), ARGUMENT, "model");
    const tensmith_value *too_many[INPUTS + 1] = {x, trips, NULL, NULL, NULL, x};
    FAILS(tensmith_model_run(model, NULL, NULL, too_many, INPUTS + 1, outputs, OUTPUTS), ARGUMENT,
          "no input 5");
    names[0] = "\xff";
    FAILS(tensmith_model_run(model, NULL, names, inputs, 3, outputs, OUTPUTS), INPUT, "no such");
    names[0] = NULL;
    FAILS(tensmith_model_run(model, NULL, names, inputs, 3, outputs, OUTPUTS), ARGUMENT, "names");
    free_all((tensmith_value *[]){x, trips, list});
}

static void bad_arguments_are_refused(void) {
    const tensmith_dtype f32 = TENSMITH_DTYPE_F32;
    const int64_t dynamic[] = {-1, 2}, huge[] = {INT64_MAX, INT64_MAX};
    float data[2] = {0};
    tensmith_value *value = (tensmith_value *)data;
    FAILS(tensmith_tensor_new(0, ONE_ROW, 2, data, 8, &value), ARGUMENT, "no dtype 0");
    assert(!value);
    FAILS(tensmith_tensor_new(f32, NULL, 2, data, 8, &value), ARGUMENT, "shape");
    FAILS(tensmith_tensor_new(f32, ONE_ROW, SIZE_MAX, data, 8, &value), ARGUMENT, "shape");
    FAILS(tensmith_tensor_new(f32, dynamic, 2, data, 8, &value), ARGUMENT, "negative");
    FAILS(tensmith_tensor_new(f32, huge, 2, data, SIZE_MAX, &value), ARGUMENT, "data");
    FAILS(tensmith_tensor_new(f32, ONE_ROW, 2, data, 2, &value), ARGUMENT, "needs 8 bytes");
    FAILS(tensmith_tensor_new(f32, ONE_ROW, 2, NULL, 8, &value), ARGUMENT, "data");
    FAILS(tensmith_tensor_new(f32, ONE_ROW, 2, data, 8, NULL), ARGUMENT, "tensor");
    FAILS(tensmith_sequence_new((const tensmith_value *[]){NULL}, 1, &value), ARGUMENT, "null");
    FAILS(tensmith_model_set_threads(model, SIZE_MAX), ARGUMENT, "1024");
    FAILS(tensmith_model_set_threads(NULL, 1), ARGUMENT, "model");
    FAILS(tensmith_run_options_new(NULL), ARGUMENT, "options");
    FAILS(tensmith_run_options_set_timeout(NULL, 1), ARGUMENT, "options");

    assert(!tensmith_dtype_size(INT32_MIN) && !tensmith_dtype_name(INT32_MAX));
    assert(!tensmith_model_threads(NULL) && !tensmith_model_input(NULL, 0));
    assert(!tensmith_model_input_count(NULL) && !tensmith_model_output_count(NULL));
    assert(!tensmith_port_name(NULL) && !tensmith_port_rank(NULL) && !tensmith_port_dim(NULL, 0));
    assert(!tensmith_tensor_shape(NULL) && !tensmith_sequence_at(NULL, 0));
    tensmith_run_options_set_cancelled(NULL, true);
    tensmith_run_options_free(NULL);
    tensmith_model_free(NULL);
}

static void bad_files_are_refused(void) {
    tensmith_model *other = model;
    FAILS(tensmith_model_load("absent.tsm", &other), IO, "absent.tsm");
    assert(!other);
    FAILS(tensmith_model_load(".", &other), IO, "not a regular file");
    FAILS(tensmith_model_load("cut.tsm", &other), ARTIFACT, "cut short");
    FAILS(tensmith_model_load("foreign.tsm", &other), CPU, "architecture");
    FAILS(tensmith_model_load(NULL, &other), ARGUMENT, "path");
    FAILS(tensmith_model_load("model.tsm", NULL), ARGUMENT, "model");
    OK(tensmith_artifact_verify("model.tsm"));
    FAILS(tensmith_artifact_verify("damaged.tsm"), ARTIFACT, "weights");
    FAILS(tensmith_model_read("damaged.tsm", &other), ARTIFACT, "weights");
    FAILS(tensmith_model_read("absent.tsm", &other), IO, "absent.tsm");
    OK(tensmith_model_read("model.tsm", &other));
    assert(tensmith_model_input_count(other) == tensmith_model_input_count(model));
    tensmith_model_free(other);
}

static void *cancel_soon(void *options) {
    nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    tensmith_run_options_set_cancelled(options, true);
    return NULL;
}

static void a_run_can_fail_or_be_stopped(void) {
    const float data[] = {1, 2};
    tensmith_value *x = rows(data, 1), *y;
    FAILS(run(NULL, x, 1, 7, &y), RUN, "Pick");

    tensmith_run_options *options;
    OK(tensmith_run_options_new(&options));
    FAILS(tensmith_run_options_set_timeout(options, -1), ARGUMENT, "timeout");
    FAILS(tensmith_run_options_set_timeout(options, NAN), ARGUMENT, "timeout");
    OK(tensmith_run_options_set_timeout(options, 0.01));
    FAILS(run(options, x, INT64_C(1) << 40, 0, &y), TIMEOUT, "deadline");

    OK(tensmith_run_options_set_timeout(options, INFINITY));
    pthread_t canceller;
    assert(!pthread_create(&canceller, NULL, cancel_soon, options));
    FAILS(run(options, x, INT64_C(1) << 40, 0, &y), CANCELLED, "cancelled");
    pthread_join(canceller, NULL);

    tensmith_run_options_set_cancelled(options, false);
    OK(run(options, x, 4, 0, &y));
    assert(element(y, 0) == 3);
    tensmith_run_options_free(options);
    free_all((tensmith_value *[]){x, y, NULL});
}

static void *run_often(void *x) {
    for (int trips = 0; trips < 20; trips++) {
        tensmith_value *y;
        OK(run(NULL, x, trips, 0, &y));
        assert(element(y, 199999) == 0.5f * (float)trips);
        tensmith_value_free(y);
    }
    return NULL;
}

static void threads_share_a_model_and_a_value(void) {
    static float zeros[200000];
    tensmith_value *x = rows(zeros, 100000);
    OK(tensmith_model_set_threads(model, 3));
    assert(tensmith_model_threads(model) == 3);
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) assert(!pthread_create(&threads[i], NULL, run_often, x));
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    tensmith_value_free(x);
}

static void an_output_outlives_its_model(void) {
    const float data[] = {1, 2};
    tensmith_value *x = rows(data, 1), *y;
    OK(run(NULL, x, 2, 0, &y));
    tensmith_model_free(model);
    assert(element(y, 1) == 3);
    free_all((tensmith_value *[]){x, y, NULL});
}

/* Feeds the row {value, 1}, and gives the sum of the first column so far. */
static float feed(tensmith_session *session, float value) {
    const float data[] = {value, 1};
    tensmith_value *x = rows(data, 1), *sums;
    OK(tensmith_session_run(session, NULL, NULL, (const tensmith_value *[]){x}, 1, &sums, 1));
    const float sum = element(sums, 0);
    free_all((tensmith_value *[]){x, sums, NULL});
    return sum;
}

static void *feed_often(void *session) {
    for (int i = 0; i < 50; i++) feed(session, 1);
    return NULL;
}

static void a_session_carries_state(void) {
    tensmith_model *stream;
    tensmith_session *session, *fork;
    tensmith_value *state, *outputs[3];
    OK(tensmith_model_load("stream.tsm", &stream));
    assert(tensmith_model_state_count(stream) == 2 && !tensmith_model_state_input(stream, 2));
    assert(tensmith_model_state_input(stream, 1) == tensmith_model_input(stream, 2));
    assert(!strcmp(tensmith_port_name(tensmith_model_state_output(stream, 0)), "all"));
    FAILS(tensmith_model_run(stream, NULL, NULL, NULL, 0, outputs, 3), RUN, "in a session");
    FAILS(tensmith_session_new(NULL, &session), ARGUMENT, "`model` is null");
    OK(tensmith_session_new(stream, &session));
    tensmith_model_free(stream);
    assert(tensmith_session_input_count(session) == 1 && !tensmith_session_input(session, 1));
    assert(tensmith_session_output_count(session) == 1);
    assert(!strcmp(tensmith_port_name(tensmith_session_output(session, 0)), "sums"));
    FAILS(tensmith_session_run(session, NULL, NULL, NULL, 0, outputs, 3), ARGUMENT, "has 1");
    FAILS(tensmith_session_run(session, NULL, NULL, NULL, 0, outputs, 1), INPUT, "missing");

    assert(feed(session, 1) == 1 && feed(session, 2) == 3);
    OK(tensmith_session_fork(session, &fork));
    OK(tensmith_session_truncate(fork, 1));
    FAILS(tensmith_session_truncate(fork, 2), ARGUMENT, "`rows` has 1");
    assert(feed(fork, 10) == 11 && feed(session, 4) == 7);
    OK(tensmith_session_state(fork, "last", &state));
    assert(element(state, 0) == 10);
    tensmith_value_free(state);
    FAILS(tensmith_session_state(fork, "x", &state), ARGUMENT, "no state `x`");

    float data[] = {20, 0, 30, 0};
    state = rows(data, 2);
    OK(tensmith_session_set_state(fork, "rows", state));
    FAILS(tensmith_session_set_state(fork, "rows", NULL), ARGUMENT, "`tensor` is null");
    tensmith_value_free(state);
    data[0] = 0;
    assert(feed(fork, 1) == 51);
    tensmith_session_free(fork);

    OK(tensmith_session_reset(session));
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) assert(!pthread_create(&threads[i], NULL, feed_often, session));
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    assert(feed(session, 0) == 200);
    tensmith_session_free(session);
}

static bool string_is(const tensmith_value *strings, size_t index, const char *bytes, size_t size) {
    size_t length;
    const char *found = tensmith_strings_at(strings, index, &length);
    return found && length == size && !memcmp(found, bytes, size);
}

static void strings_and_maps_go_in_and_out(void) {
    tensmith_model *doubler;
    OK(tensmith_model_load("words.tsm", &doubler));
    const tensmith_port *port = tensmith_model_input(doubler, 0);
    assert(tensmith_port_kind(port) == TENSMITH_KIND_STRINGS && !tensmith_port_dtype(port));
    assert(!strcmp(tensmith_port_dim_name(port, 0), "n"));
    port = tensmith_model_output(doubler, 1);
    assert(tensmith_port_kind(port) == TENSMITH_KIND_MAPS && tensmith_port_rank(port) == 0);
    assert(tensmith_port_dtype(port) == TENSMITH_DTYPE_F32 && !tensmith_port_key_dtype(port));

    const int64_t two[] = {2};
    const char *items[] = {"a\0b", ""};
    float data[] = {1, 2};
    tensmith_value *words, *keys, *values, *scores, *outputs[2];
    FAILS(tensmith_strings_new(two, 1, items, NULL, 1, &words), ARGUMENT, "needs 2 strings");
    FAILS(tensmith_strings_new(two, 1, NULL, NULL, 2, &words), ARGUMENT, "items");
    FAILS(tensmith_strings_new((int64_t[]){-1}, 1, NULL, NULL, 0, &words), ARGUMENT, "negative");
    OK(tensmith_strings_new(two, 1, items, (size_t[]){3, 0}, 2, &words));
    OK(tensmith_strings_new(two, 1, items, NULL, 2, &keys));
    OK(tensmith_tensor_new(TENSMITH_DTYPE_F32, two, 1, data, 8, &values));
    FAILS(tensmith_maps_new(values, keys, &scores), ARGUMENT, "i64 or string keys");
    FAILS(tensmith_maps_new(keys, NULL, &scores), ARGUMENT, "`values` is null");
    OK(tensmith_maps_new(keys, values, &scores));
    free_all((tensmith_value *[]){keys, values, NULL});

    const tensmith_value *inputs[] = {words, scores, words};
    FAILS(tensmith_model_run(doubler, NULL, NULL, inputs + 1, 2, outputs, 2), INPUT, "string[n]");
    OK(tensmith_model_run(doubler, NULL, NULL, inputs, 2, outputs, 2));
    data[1] = 0;
    const tensmith_value *doubled = outputs[0], *same = outputs[1];
    assert(tensmith_value_kind(doubled) == TENSMITH_KIND_STRINGS && !tensmith_maps_keys(doubled));
    assert(tensmith_strings_rank(doubled) == 1 && tensmith_strings_shape(doubled)[0] == 2);
    assert(tensmith_strings_count(doubled) == 2 && !tensmith_strings_at(doubled, 2, NULL));
    assert(string_is(doubled, 0, "a\0ba\0b", 6) && string_is(doubled, 1, "", 0));
    assert(tensmith_value_kind(same) == TENSMITH_KIND_MAPS && !tensmith_strings_count(same));
    assert(string_is(tensmith_maps_keys(same), 0, "a", 1));
    assert(element(tensmith_maps_values(same), 1) == 2);
    free_all((tensmith_value *[]){words, scores, outputs[0]});
    tensmith_value_free(outputs[1]);
    tensmith_model_free(doubler);
}

int main(void) {
    OK(tensmith_model_load("model.tsm", &model));
    the_signature_is_described();
    data_is_borrowed_and_outputs_are_owned();
    inputs_go_by_name_and_may_be_sequences();
    bad_arguments_are_refused();
    bad_files_are_refused();
    a_run_can_fail_or_be_stopped();
    threads_share_a_model_and_a_value();
    an_output_outlives_its_model();
    a_session_carries_state();
    strings_and_maps_go_in_and_out();
    puts(tensmith_version());
    return 0;
}
