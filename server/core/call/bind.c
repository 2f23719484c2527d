#include "server/core/call/bind.h"

#include <inttypes.h>

#define SQLSTATE_NULL_VALUE "23502"
#define SQLSTATE_NO_COLUMN "42703"
#define SQLSTATE_COLUMN_TWICE "42701"
#define SQLSTATE_GENERATED "428C9"

static const struct carpool_text no_name = {"", 0};

struct binding {
    struct checker checker;
    const struct schema *schema;
    const struct request *call;
    bool is_read;
    struct request_item request;
    struct cell *cells; /* by rising field number */
    uint16_t cell_count;
    uint16_t unnamed_count;
    uint16_t next_hint;
    struct cell *expected;
};

static bool refuse_key_size(struct binding *binding)
{
    const struct schema *schema = binding->schema;
    return checker_refuse(&binding->checker, no_name, "", "a key of this pipeline has %u part%s",
                          schema->key_count, schema->key_count == 1 ? "" : "s");
}

static bool find_field(struct binding *binding, struct carpool_text name, uint16_t *number)
{
    const struct schema *schema = binding->schema;
    if (name.size == 0) {
        *number = binding->unnamed_count++;
        return *number < schema->key_count || refuse_key_size(binding);
    }
    *number = schema_find(schema, name, schema->kind == SCHEMA_TABLE ? binding->next_hint : 0);
    if (*number == NO_FIELD) {
        return checker_refuse(&binding->checker, convert_printable(name), SQLSTATE_NO_COLUMN,
                              "is not a field of this pipeline");
    }
    if (binding->is_read && *number >= schema->key_count) {
        return checker_refuse(&binding->checker, name, "", "is not part of the key");
    }
    return true;
}

/* Keeps the cell that was made after the others, where it nearly always belongs. */
static bool keep_cell(struct binding *binding)
{
    struct cell *cells = binding->cells;
    const struct cell *cell = &cells[binding->cell_count];
    uint16_t place = binding->cell_count;
    while (place > 0 && cells[place - 1].field > cell->field) {
        place--;
    }
    if (place > 0 && cells[place - 1].field == cell->field) {
        const struct carpool_text name = binding->schema->fields[cell->field].name;
        if (cell->field >= binding->unnamed_count) {
            return checker_refuse(&binding->checker, name, SQLSTATE_COLUMN_TWICE, "is given twice");
        }
        return cell_equal(&cells[place - 1], cell) ||
               checker_refuse(&binding->checker, name, "", "differs from the key given");
    }
    for (uint16_t i = binding->cell_count++; i > place; i--) {
        const struct cell moved = cells[i];
        cells[i] = cells[i - 1];
        cells[i - 1] = moved;
    }
    return true;
}

static bool bind_field(struct binding *binding, const struct carpool_field *given)
{
    const struct schema *schema = binding->schema;
    struct cell *cell = &binding->cells[binding->cell_count];
    if (!find_field(binding, given->name, &cell->field)) {
        return false;
    }
    binding->next_hint = cell->field + 1;
    if (binding->request.op == CARPOOL_DELETE && cell->field >= schema->key_count &&
        cell->field != schema->version) {
        return true;
    }
    const struct field *field = &schema->fields[cell->field];
    if (!field->input) {
        return checker_refuse(&binding->checker, field->name, SQLSTATE_GENERATED,
                              "is set by the database; leave it out");
    }
    /* In JSON the two nulls look alike, and such a column can hold only one of them. */
    static const struct carpool_value json_null = {CARPOOL_JSON, .text = {"null", 4}};
    const bool is_json_null = given->value.type == CARPOOL_NULL && field->type == FIELD_JSON &&
                              !field->nullable && schema->kind == SCHEMA_TABLE;
    return convert_value(&binding->checker, field, is_json_null ? &json_null : &given->value,
                         cell) &&
           convert_check_rules(&binding->checker, field, cell) && keep_cell(binding);
}

static bool bind_fields(struct binding *binding)
{
    struct carpool_row row = binding->request.row;
    struct carpool_field given;
    while (carpool_row_next(&row, &given)) {
        if (!bind_field(binding, &given)) {
            return false;
        }
    }
    return row.size == 0 || checker_refuse(&binding->checker, no_name, "", "the row is broken");
}

static const struct cell *find_cell(const struct binding *binding, uint16_t field)
{
    const struct item given = {.cells = binding->cells, .cell_count = binding->cell_count};
    return item_cell(&given, field);
}

static bool require(struct binding *binding, uint16_t number, bool may_be_null)
{
    const struct cell *cell = find_cell(binding, number);
    if (cell != NULL && (may_be_null || cell->form != CELL_NULL)) {
        return true;
    }
    return checker_refuse(&binding->checker, binding->schema->fields[number].name,
                          SQLSTATE_NULL_VALUE, cell == NULL ? "is missing" : "must not be null");
}

static bool check_params(struct binding *binding)
{
    if (binding->request.op != CARPOOL_UPSERT) {
        return checker_refuse(&binding->checker, no_name, "",
                              "this pipeline runs its own SQL and takes no op");
    }
    const struct schema *schema = binding->schema;
    for (uint16_t i = 0; i < schema->field_count; i++) {
        if (schema->fields[i].input && !require(binding, i, schema->fields[i].nullable)) {
            return false;
        }
    }
    return true;
}

/* A write that leaves part of its key to a default can only be an insert. */
static bool check_key(struct binding *binding)
{
    const struct schema *schema = binding->schema;
    const bool may_insert = !binding->is_read && op_inserts(binding->request.op);
    for (uint16_t i = 0; i < schema->key_count; i++) {
        if (may_insert && schema->fields[i].has_default && find_cell(binding, i) == NULL) {
            binding->request.op = CARPOOL_INSERT;
        } else if (!require(binding, i, false)) {
            return false;
        }
    }
    return true;
}

static bool check_version(struct binding *binding)
{
    const uint16_t version = binding->schema->version;
    if (version == NO_FIELD || binding->is_read) {
        return true;
    }
    if (binding->request.op == CARPOOL_DELETE && find_cell(binding, version) == NULL) {
        return true;
    }
    return require(binding, version, false);
}

static bool bind_expected(struct binding *binding)
{
    const struct schema *schema = binding->schema;
    if (!binding->request.has_expected) {
        return true;
    }
    if (schema->version == NO_FIELD || binding->request.op == CARPOOL_INSERT) {
        return checker_refuse(&binding->checker, no_name, "", "an expected version needs %s",
                              schema->version == NO_FIELD ? "a pipeline with `version:`"
                                                          : "an op other than insert, and a key");
    }
    binding->expected = arena_take(binding->checker.arena, sizeof *binding->expected);
    binding->expected->field = schema->version;
    return convert_value(&binding->checker, &schema->fields[schema->version],
                         &binding->request.expected, binding->expected);
}

static bool check_sequence(struct binding *binding)
{
    const struct request_item *request = &binding->request;
    const bool needs_one =
        binding->call->kind == CARPOOL_UPDATE && binding->call->producer.size > 0;
    if (request->has_sequence != needs_one) {
        return checker_refuse(&binding->checker, no_name, "",
                              "a write has both a producer and a sequence number, or neither");
    }
    return !needs_one || (request->sequence >= 0 && request->sequence <= CARPOOL_MAX_SEQUENCE) ||
           checker_refuse(&binding->checker, no_name, "", "a sequence number is from 0 to %" PRId64,
                          CARPOOL_MAX_SEQUENCE);
}

static bool check(struct binding *binding)
{
    if (binding->request.op >= CARPOOL_OP_COUNT) {
        return checker_refuse(&binding->checker, no_name, "", "no such op");
    }
    if (!check_sequence(binding) || !bind_fields(binding)) {
        return false;
    }
    if (binding->schema->kind != SCHEMA_TABLE) {
        return check_params(binding) && bind_expected(binding);
    }
    return check_key(binding) && check_version(binding) && bind_expected(binding);
}

bool bind_item(struct item *item, const struct schema *schema, struct cell *scratch,
               struct carpool_outcome *problem)
{
    struct binding binding = {
        .checker.arena = &item->call->arena,
        .schema = schema,
        .call = &item->call->request,
        .is_read =
            item->call->request.kind == CARPOOL_QUERY || item->call->request.kind == CARPOOL_EVICT,
        .cells = scratch,
    };
    struct carpool_text source = {item->source, item->source_size};
    if (!request_next_item(&source, &binding.request)) {
        binding.request.op = CARPOOL_OP_COUNT;
    } else if (binding.is_read) {
        binding.request = (struct request_item){.row = binding.request.row};
    }
    if (!check(&binding)) {
        *problem = binding.checker.problem;
        return false;
    }
    const size_t size = binding.cell_count * sizeof *scratch;
    const uint16_t key_count = schema->key_count;
    const bool has_key = key_count > 0 && binding.cell_count >= key_count &&
                         scratch[key_count - 1].field == key_count - 1;
    item->cells = memcpy(arena_take(binding.checker.arena, size), scratch, size);
    item->cell_count = binding.cell_count;
    item->key_count = has_key ? key_count : 0;
    item->expected = binding.expected;
    item->op = binding.request.op;
    item->return_row = binding.request.return_row;
    item->has_sequence = binding.request.has_sequence;
    item->sequence = binding.request.sequence;
    return true;
}
