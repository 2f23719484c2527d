#include "server/backend/plugin/task.h"

#include <event2/event.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>
#include <yajl/yajl_parse.h>

#include "server/base/memory.h"
#include "server/core/schema/convert.h"
#include "server/core/schema/decimal.h"
#include "server/engine/offload.h"

enum {
    LONGEST_MESSAGE_BYTES = 4096,
    /* Heavy work yields to the engine and the doors. */
    THREAD_NICENESS = 10,
};

struct task_item {
    struct carpool_value *inputs;
    atomic_bool is_cancelled;
    bool is_answered;
    enum carpool_status status;
    const char *message;
    size_t row_start; /* its fields, in the task's `rows` */
    size_t row_size;
};

struct task {
    struct carpool_batch public;
    const struct carpool_plugin *plugin;
    enum task_kind kind;
    struct task_item *items;
    struct arena arena;
    struct buffer rows;
    struct offload *thread; /* NULL if none could be had */
    void (*done)(void *argument);
    void *argument;
};

static const struct task *task_of(const struct carpool_batch *batch)
{
    return CONTAINER_OF(batch, const struct task, public);
}

static const struct carpool_value *inputs(const struct carpool_batch *batch, size_t item)
{
    return item < batch->count ? task_of(batch)->items[item].inputs : NULL;
}

static bool is_cancelled(const struct carpool_batch *batch, size_t item)
{
    return item >= batch->count || task_of(batch)->items[item].is_cancelled;
}

/* NULL if there is no such item, or it has its answer: the first one counts. */
static struct task_item *claim(struct task *task, size_t item)
{
    if (item >= task->public.count || task->items[item].is_answered) {
        return NULL;
    }
    task->items[item].is_answered = true;
    return &task->items[item];
}

static void fail(struct carpool_batch *batch, size_t number, enum carpool_status status,
                 const char *message)
{
    struct task *task = CONTAINER_OF(batch, struct task, public);
    struct task_item *item = claim(task, number);
    if (item == NULL) {
        return;
    }
    const bool is_failure = status < CARPOOL_STATUS_COUNT && !carpool_status_succeeded(status);
    const struct carpool_text text = text_of(message != NULL ? message : "");
    item->status = is_failure ? status : CARPOOL_INTERNAL;
    if (text.size > 0 && text.size <= LONGEST_MESSAGE_BYTES && convert_is_text(text)) {
        item->message = arena_printf(&task->arena, "%s", message).data;
    }
}

static bool is_number(struct carpool_text text)
{
    struct decimal parsed;
    return decimal_parse(text, &parsed) || text_is(text, "NaN") || text_is(text, "Infinity") ||
           text_is(text, "-Infinity");
}

static bool is_json(struct carpool_text text)
{
    yajl_handle parser = yajl_alloc(NULL, NULL, NULL);
    const bool parses =
        yajl_parse(parser, (const unsigned char *)text.data, text.size) == yajl_status_ok &&
        yajl_complete_parse(parser) == yajl_status_ok;
    yajl_free(parser);
    return parses;
}

static bool fits(const struct carpool_value *value, enum carpool_type declared)
{
    if (value->type != declared) {
        return value->type == CARPOOL_NULL;
    }
    switch (declared) {
    case CARPOOL_DECIMAL:
        return is_number(value->text);
    case CARPOOL_TEXT:
        return convert_is_text(value->text);
    case CARPOOL_JSON:
        return convert_is_text(value->text) && is_json(value->text);
    default:
        return true;
    }
}

/* A plug-in need not set the member that a value's type does not use. */
static size_t text_size_of(const struct carpool_value *value)
{
    return value->type == CARPOOL_NULL || value_is_integral(value->type) ? 0 : value->text.size;
}

static void refuse_answer(struct task *task, struct task_item *item, enum carpool_status status,
                          const char *message)
{
    task->rows.size = item->row_start;
    item->status = status;
    item->message = message;
}

static void answer(struct carpool_batch *batch, size_t number, const struct carpool_value *outputs)
{
    struct task *task = CONTAINER_OF(batch, struct task, public);
    struct task_item *item = claim(task, number);
    if (item == NULL) {
        return;
    }
    item->row_start = task->rows.size;
    for (size_t i = 0; i < task->plugin->output_count; i++) {
        const struct carpool_plugin_field *field = &task->plugin->outputs[i];
        if (!fits(&outputs[i], field->type)) {
            const struct carpool_text message = arena_printf(
                &task->arena, "the plug-in's answer for %s is not of its declared type",
                field->name);
            refuse_answer(task, item, CARPOOL_INTERNAL, message.data);
            return;
        }
        if (task->rows.size + text_size_of(&outputs[i]) > CARPOOL_MAX_ANSWER_BYTES) {
            refuse_answer(task, item, CARPOOL_TOO_LARGE, "the batch's answers would pass 64 MiB");
            return;
        }
        row_put_field(&task->rows, text_of(field->name), &outputs[i]);
    }
    memory_require(!task->rows.failed);
    item->row_size = task->rows.size - item->row_start;
}

static struct carpool_value copy_input(struct arena *arena, const struct cell *cell,
                                       enum carpool_type type)
{
    if (cell->form == CELL_INTEGER) {
        return (struct carpool_value){.type = type, .integer = cell->integer};
    }
    char *text = arena_take(arena, cell->size + 1);
    memcpy(text, cell->bytes, cell->size);
    text[cell->size] = '\0';
    return (struct carpool_value){.type = type, .text = {text, cell->size}};
}

static void call_plugin(void *argument)
{
    struct task *task = argument;
    setpriority(PRIO_PROCESS, (id_t)gettid(), THREAD_NICENESS);
    (task->kind == TASK_CHECK ? task->plugin->check : task->plugin->run)(&task->public);
}

static void on_returned(void *argument)
{
    const struct task *task = argument;
    task->done(task->argument);
}

static void on_no_thread([[maybe_unused]] evutil_socket_t descriptor, [[maybe_unused]] short what,
                         void *task)
{
    on_returned(task);
}

struct task *task_start(struct event_base *events, const struct library *library,
                        enum task_kind kind, const struct item *const *items, uint32_t count,
                        void (*done)(void *argument), void *argument)
{
    const struct carpool_plugin *plugin = library->plugin;
    struct task *task = memory_new(1, sizeof *task);
    task->public = (struct carpool_batch){count, inputs, answer, fail, is_cancelled};
    task->plugin = plugin;
    task->kind = kind;
    task->done = done;
    task->argument = argument;
    task->items = memory_new(count, sizeof *task->items);
    for (uint32_t i = 0; i < count; i++) {
        struct carpool_value *values =
            arena_take(&task->arena, plugin->input_count * sizeof *values);
        for (size_t field = 0; field < plugin->input_count; field++) {
            values[field] =
                copy_input(&task->arena, &items[i]->cells[field], plugin->inputs[field].type);
        }
        task->items[i].inputs = values;
    }
    task->thread = offload_start(events, call_plugin, on_returned, task);
    if (task->thread == NULL) {
        memory_require(event_base_once(events, -1, EV_TIMEOUT, on_no_thread, task, NULL) == 0);
    }
    return task;
}

void task_free(struct task *task)
{
    buffer_free(&task->rows);
    arena_free(&task->arena);
    free(task->items);
    free(task);
}

void task_cancel(struct task *task, uint32_t item)
{
    task->items[item].is_cancelled = true;
}

void task_wait(struct task *task)
{
    if (task->thread != NULL) {
        offload_wait(task->thread);
    } else {
        on_returned(task);
    }
}

struct carpool_outcome task_outcome(const struct task *task, uint32_t item)
{
    const struct task_item *its = &task->items[item];
    if (task->thread == NULL) {
        return outcome_of(CARPOOL_UNAVAILABLE, "no file descriptor or thread is left");
    }
    if (!its->is_answered && its->is_cancelled) {
        return outcome_of(CARPOOL_TIMEOUT, "");
    }
    if (!its->is_answered && task->kind == TASK_RUN) {
        return outcome_of(CARPOOL_INTERNAL, "the plug-in left this item unanswered");
    }
    return outcome_of(its->status, its->message != NULL ? its->message : "");
}

struct carpool_text task_fields(const struct task *task, uint32_t item)
{
    const struct task_item *its = &task->items[item];
    return (struct carpool_text){task->rows.data + its->row_start, its->row_size};
}
