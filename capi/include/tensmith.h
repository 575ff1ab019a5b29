/* Tensmith's runtime for C99 and C++: loads a .tsm artifact and runs it.
 *
 * Errors     A function that can fail returns a tensmith_error, or NULL on success. On failure it
 *            sets its results to NULL. The other functions give 0 or NULL for a null handle.
 * Ownership  You free each handle that you get as a non-const pointer, once, with the function for
 *            its type, which also takes NULL. A const pointer belongs to the handle it came from.
 * Threads    Any number of threads may use one handle at once, runs of one model included. Free a
 *            handle only when no other call is using it.
 * Versions   Later versions add functions and constants, and change none. Be ready for an error
 *            code, a dtype or a kind that is not listed here.
 *
 * Text is UTF-8 and ends with a zero byte.
 */
#ifndef TENSMITH_H
#define TENSMITH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tensmith_error tensmith_error;
typedef struct tensmith_model tensmith_model;
typedef struct tensmith_port tensmith_port;
typedef struct tensmith_session tensmith_session;
typedef struct tensmith_value tensmith_value;
typedef struct tensmith_run_options tensmith_run_options;

/* The library's version, such as "0.1.0". */
const char *tensmith_version(void);

/* ---- Errors ---- */

typedef int32_t tensmith_code;
enum {
    TENSMITH_OK = 0,
    TENSMITH_ERROR_ARGUMENT = 1, /* a null pointer, or a number out of range */
    TENSMITH_ERROR_IO = 2,       /* the file cannot be read */
    TENSMITH_ERROR_ARTIFACT = 3, /* it is no artifact, is damaged, or has another format version */
    TENSMITH_ERROR_CPU = 4,      /* this CPU lacks what the artifact was compiled for */
    TENSMITH_ERROR_INPUT = 5,    /* an input is missing or does not match the signature */
    TENSMITH_ERROR_RUN = 6,      /* a step of the model failed, as on an index out of range */
    TENSMITH_ERROR_MEMORY = 7,   /* a tensor does not fit in memory */
    TENSMITH_ERROR_CANCELLED = 8,
    TENSMITH_ERROR_TIMEOUT = 9,
    TENSMITH_ERROR_INTERNAL = 10, /* a bug in Tensmith */
    TENSMITH_ERROR_DEVICE = 11    /* no GPU can run the model, or it was lost: tensmith_vulkan.h */
};

/* TENSMITH_OK for NULL. */
tensmith_code tensmith_error_code(const tensmith_error *error);
/* The node, the cause and the remedy, for a person to read. "" for NULL. */
const char *tensmith_error_message(const tensmith_error *error);
void tensmith_error_free(tensmith_error *error);

/* ---- Values ---- */

/* An element narrower than a byte takes a whole byte, and is sign-extended if signed. */
typedef int32_t tensmith_dtype;
enum {
    TENSMITH_DTYPE_BOOL = 1,
    TENSMITH_DTYPE_U8 = 2,
    TENSMITH_DTYPE_I8 = 3,
    TENSMITH_DTYPE_U16 = 4,
    TENSMITH_DTYPE_I16 = 5,
    TENSMITH_DTYPE_U32 = 6,
    TENSMITH_DTYPE_I32 = 7,
    TENSMITH_DTYPE_U64 = 8,
    TENSMITH_DTYPE_I64 = 9,
    TENSMITH_DTYPE_F16 = 10,
    TENSMITH_DTYPE_BF16 = 11,
    TENSMITH_DTYPE_F32 = 12,
    TENSMITH_DTYPE_F64 = 13,
    TENSMITH_DTYPE_F8E4M3FN = 14,
    TENSMITH_DTYPE_F8E4M3FNUZ = 15,
    TENSMITH_DTYPE_F8E5M2 = 16,
    TENSMITH_DTYPE_F8E5M2FNUZ = 17,
    TENSMITH_DTYPE_F8E8M0 = 18,
    TENSMITH_DTYPE_F4E2M1 = 19,
    TENSMITH_DTYPE_I4 = 20,
    TENSMITH_DTYPE_U4 = 21,
    TENSMITH_DTYPE_I2 = 22,
    TENSMITH_DTYPE_U2 = 23
};

/* The bytes of one element, or 0 if there is no such dtype. */
size_t tensmith_dtype_size(tensmith_dtype dtype);
/* A name such as "f32", or NULL if there is no such dtype. */
const char *tensmith_dtype_name(tensmith_dtype dtype);

typedef int32_t tensmith_kind;
enum {
    TENSMITH_KIND_NONE = 0, /* an optional with no content */
    TENSMITH_KIND_TENSOR = 1,
    TENSMITH_KIND_SEQUENCE = 2,
    TENSMITH_KIND_STRINGS = 3, /* an array of strings */
    TENSMITH_KIND_MAPS = 4     /* one map, or an array of maps that have the same keys */
};

/* Makes a dense, row-major tensor that borrows your `bytes` bytes at `data`. `shape` is copied.
 *
 * Keep the data alive until this value, and any sequence made of it, is freed. Runs only read it,
 * and no output points into it. You may change it between runs, but not during one. A run copies
 * it only if it is not aligned to its element size, or if an element narrower than a byte has
 * stray bits, such as a bool of 2. */
tensmith_error *tensmith_tensor_new(tensmith_dtype dtype, const int64_t *shape, size_t rank,
                                    const void *data, size_t bytes, tensmith_value **tensor);
/* Makes a sequence that shares the data of `length` tensors. Their handles may then be freed. */
tensmith_error *tensmith_sequence_new(const tensmith_value *const *tensors, size_t length,
                                      tensmith_value **sequence);
void tensmith_value_free(tensmith_value *value);

tensmith_kind tensmith_value_kind(const tensmith_value *value);

/* These give 0 or NULL for a value of another kind. */
tensmith_dtype tensmith_tensor_dtype(const tensmith_value *tensor);
size_t tensmith_tensor_rank(const tensmith_value *tensor);
const int64_t *tensmith_tensor_shape(const tensmith_value *tensor);
/* The elements, not a copy. Do not write to them: an output may share them with a weight. */
const void *tensmith_tensor_data(const tensmith_value *tensor);
size_t tensmith_tensor_bytes(const tensmith_value *tensor);
size_t tensmith_sequence_length(const tensmith_value *sequence);
/* NULL past the end. */
const tensmith_value *tensmith_sequence_at(const tensmith_value *sequence, size_t index);

/* Makes a row-major array of strings from copies of `count` items. An item is `lengths[i]` bytes of
 * any value or, if `lengths` is NULL, ends with a zero byte. */
tensmith_error *tensmith_strings_new(const int64_t *shape, size_t rank, const char *const *items,
                                     const size_t *lengths, size_t count, tensmith_value **strings);
/* These give 0 or NULL for a value of another kind. */
size_t tensmith_strings_rank(const tensmith_value *strings);
const int64_t *tensmith_strings_shape(const tensmith_value *strings);
size_t tensmith_strings_count(const tensmith_value *strings);
/* The bytes of a string, which do NOT end with a zero byte, and their number. NULL past the end. */
const char *tensmith_strings_at(const tensmith_value *strings, size_t index, size_t *length);

/* Makes maps that share the data of `keys`, a vector of I64 or of strings, and of `values`, a tensor
 * or strings whose last axis has an entry for each key. Any axes before that one make it an array of
 * maps. The two handles may then be freed. */
tensmith_error *tensmith_maps_new(const tensmith_value *keys, const tensmith_value *values,
                                  tensmith_value **maps);
/* NULL for a value of another kind. */
const tensmith_value *tensmith_maps_keys(const tensmith_value *maps);
const tensmith_value *tensmith_maps_values(const tensmith_value *maps);

/* ---- Models ---- */

/* Maps an artifact, and checks all of it but the weights. An artifact is native code: load only
 * those that you would run as a program. Replace a loaded one by renaming over it: writing into it,
 * as cp does, changes the model's results, and cutting it short kills the process with SIGBUS. */
tensmith_error *tensmith_model_load(const char *path, tensmith_model **model);
/* Copies an artifact into memory instead, and checks its weights too. Nothing that then happens to
 * the file affects the model. */
tensmith_error *tensmith_model_read(const char *path, tensmith_model **model);
/* Checks an artifact's weights too, which reads the whole file. */
tensmith_error *tensmith_artifact_verify(const char *path);
/* The outputs of its runs stay valid. */
void tensmith_model_free(tensmith_model *model);

/* Sets how many threads share a kernel, the caller included: at most 1,024, or 0 for the default
 * of one per core. Results do not depend on it. All models borrow from one set of workers. */
tensmith_error *tensmith_model_set_threads(tensmith_model *model, size_t threads);
size_t tensmith_model_threads(const tensmith_model *model);

/* ---- Signatures ---- */

size_t tensmith_model_input_count(const tensmith_model *model);
size_t tensmith_model_output_count(const tensmith_model *model);
/* NULL past the end. */
const tensmith_port *tensmith_model_input(const tensmith_model *model, size_t index);
const tensmith_port *tensmith_model_output(const tensmith_model *model, size_t index);

const char *tensmith_port_name(const tensmith_port *port);
/* Whether an input may be left out, or an output may be of TENSMITH_KIND_NONE. */
bool tensmith_port_is_optional(const tensmith_port *port);
/* The functions below describe the tensor, each one of the sequence, or the array of strings or of
 * maps. A single map has rank 0. */
tensmith_kind tensmith_port_kind(const tensmith_port *port);
/* For maps, that of their values. 0 for strings. */
tensmith_dtype tensmith_port_dtype(const tensmith_port *port);
/* That of the keys of maps. 0 for strings, and for a port of another kind. */
tensmith_dtype tensmith_port_key_dtype(const tensmith_port *port);
/* -1 if any rank will do. */
int64_t tensmith_port_rank(const tensmith_port *port);
/* -1 if the size is dynamic, or there is no such axis. */
int64_t tensmith_port_dim(const tensmith_port *port, size_t axis);
/* A dynamic size's name, such as "batch" or "past + 1", or NULL. Dims of one name may always be
 * given equal sizes, and may differ where the model does not depend on it. */
const char *tensmith_port_dim_name(const tensmith_port *port, size_t axis);

/* ---- Running ---- */

/* Runs the model once, and stores a new value in each of `outputs`, in the signature's order.
 * `output_count` must be the model's. An output may be given to a later run, of any model.
 *
 * `names[i]` is the name of `inputs[i]`. If `names` is NULL, the inputs are in the signature's
 * order. An input that is NULL, or is not listed, is left out. `options` may be NULL.
 *
 * After a failure the model can be run again. */
tensmith_error *tensmith_model_run(const tensmith_model *model, const tensmith_run_options *options,
                                   const char *const *names, const tensmith_value *const *inputs,
                                   size_t input_count, tensmith_value **outputs,
                                   size_t output_count);

/* Options may serve many runs. A run stops soon after it is told to, even inside a kernel. */
tensmith_error *tensmith_run_options_new(tensmith_run_options **options);
void tensmith_run_options_free(tensmith_run_options *options);
/* Gives each later run a deadline of `seconds` from its start. INFINITY is the default. */
tensmith_error *tensmith_run_options_set_timeout(tensmith_run_options *options, double seconds);
/* While this is true, runs with these options stop, those under way on other threads too. It only
 * stores a flag, so a signal handler may call it. */
void tensmith_run_options_set_cancelled(tensmith_run_options *options, bool cancelled);

/* ---- Sessions ---- */

/* A state is an input whose next value is an output. To tensmith_model_run they are ports like any
 * other, unless a state is a cache that grows in place: such a model runs only in a session. */
size_t tensmith_model_state_count(const tensmith_model *model);
/* NULL past the end. */
const tensmith_port *tensmith_model_state_input(const tensmith_model *model, size_t index);
const tensmith_port *tensmith_model_state_output(const tensmith_model *model, size_t index);

/* A session keeps the model's states between runs. Each starts as its input's default, or else as
 * zeros whose dynamic dims are those of the first run's inputs, and otherwise 0. Calls on one
 * session take turns, and sessions of one model run side by side. The model may be freed first. */
tensmith_error *tensmith_session_new(const tensmith_model *model, tensmith_session **session);
/* Another session with the same state. They share its memory until either runs. */
tensmith_error *tensmith_session_fork(const tensmith_session *session, tensmith_session **fork);
void tensmith_session_free(tensmith_session *session);

/* The model's ports that are not state. NULL past the end. */
size_t tensmith_session_input_count(const tensmith_session *session);
size_t tensmith_session_output_count(const tensmith_session *session);
const tensmith_port *tensmith_session_input(const tensmith_session *session, size_t index);
const tensmith_port *tensmith_session_output(const tensmith_session *session, size_t index);

/* As tensmith_model_run, with the session's ports. A run that fails or is stopped leaves the state
 * as it was. No state points into your data. */
tensmith_error *tensmith_session_run(tensmith_session *session, const tensmith_run_options *options,
                                     const char *const *names, const tensmith_value *const *inputs,
                                     size_t input_count, tensmith_value **outputs,
                                     size_t output_count);

/* Forgets all state, and frees its memory. */
tensmith_error *tensmith_session_reset(tensmith_session *session);
/* Keeps the first `length` positions of every cache. Fails if one is shorter, or there is none. */
tensmith_error *tensmith_session_truncate(tensmith_session *session, size_t length);
/* Gives or replaces a state, by its input's name, as a dense tensor that later runs leave alone. */
tensmith_error *tensmith_session_state(const tensmith_session *session, const char *name,
                                       tensmith_value **tensor);
tensmith_error *tensmith_session_set_state(tensmith_session *session, const char *name,
                                           const tensmith_value *tensor);

#ifdef __cplusplus
}
#endif

#endif
