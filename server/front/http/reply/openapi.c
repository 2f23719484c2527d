#include "server/front/http/reply/openapi.h"

#include <ctype.h>

#include "proto/base/text.h"
#include "proto/json/write.h"

struct described_pipeline {
    struct carpool_text name;
    struct carpool_row properties;
    struct carpool_rows fields;
};

/* The document is written from templates, in which ' stands for " and a $ with a capital letter for
 * a piece of the pipeline's own; put_piece lists them. */

#define JSON_BODY(schema) "'content':{'application/json':{'schema':" schema "}}"
#define ARRAY_OF(schema) "{'type':'array','items':" schema "}"
#define SHARED(kind, name) "{'$ref':'#/components/" kind "/" name "'}"
#define REQUEST(schema) "'requestBody':{'required':true," JSON_BODY(schema) "},"
#define SUCCESS(meaning, schema) "'200':{'description':'" meaning "'," JSON_BODY(schema) "},"
#define NO_CONTENT "'204':" SHARED("responses", "Done") ","
#define RESPONSES(listed) "'responses':{" listed "'default':" SHARED("responses", "Problem") "}"
#define OPERATION(verb, summary) \
    "'operationId':'" verb "_$N','tags':['$N'],'summary':'" summary "',"
#define STATUS_NAME(name, ...) ",'" #name "'"
#define OP_SPELLING(name, spelling, ...) ",'" spelling "'"

// clang-format off
#define READ_HEADERS SHARED("parameters", "Timeout") "," SHARED("parameters", "CacheControl")
#define TICKET JSON_BODY(SHARED("schemas", "Ticket"))
#define WRITE_HEADERS \
    SHARED("parameters", "Producer") "," SHARED("parameters", "Sequence") "," \
    SHARED("parameters", "Timeout") "," SHARED("parameters", "Prefer") "," \
    SHARED("parameters", "IfMatch")
#define KEYED_WRITE(method, verb, summary, request) \
    ",'" method "':{" OPERATION(verb, summary) "'parameters':[" WRITE_HEADERS "]," request \
    RESPONSES(SUCCESS("The row, if preferred", "$R") NO_CONTENT) "}"
#define BUILT_IN(path, id, summary, rest) \
    "'" path "':{'get':{'operationId':'" id "','summary':'" summary "'," rest \
    RESPONSES("'200':{'description':'Done'},") "}},"
#define PIPELINE_PARAMETER \
    "'parameters':[{'name':'pipeline','in':'path','required':true,'schema':{'type':'string'}}],"

static const char opening[] =
    "{'openapi':'3.1.0','info':{'title':'Carpool','version':'" CARPOOL_VERSION "'},"
    "'security':[{'token':[]},{}],"
    "'components':{"
    "'securitySchemes':{'token':{'type':'http','scheme':'bearer'}},"
    "'parameters':{"
        "'Timeout':{'name':'Carpool-Timeout-Ms','in':'header',"
            "'schema':{'type':'integer','minimum':1}},"
        "'Prefer':{'name':'Prefer','in':'header','schema':{'enum':['return=representation']}},"
        "'IfMatch':{'name':'If-Match','in':'header','schema':{'type':'string'},"
            "'description':'The version that must be the stored one, in double quotes'},"
        "'CacheControl':{'name':'Cache-Control','in':'header','schema':{'enum':['no-cache']}},"
        "'Producer':{'name':'Carpool-Producer','in':'header','schema':{'type':'string'}},"
        "'Sequence':{'name':'Carpool-Sequence','in':'header',"
            "'description':'The number of the write; a list counts up from it',"
            "'schema':{'type':'integer','format':'int64','minimum':0}},"
        "'Op':{'name':'op','in':'query','schema':{'enum':[" CARPOOL_OPS(OP_SPELLING) "]}}},"
    "'schemas':{"
        "'Status':{'type':'string','enum':[" CARPOOL_STATUSES(STATUS_NAME) "]},"
        "'Result':{'type':'object','required':['status'],'properties':{"
            "'status':" SHARED("schemas", "Status") ",'message':{'type':'string'},"
            "'field':{'type':'string'},'sqlstate':{'type':'string'},'row':{}}},"
        "'Ticket':{'type':'object','required':['state','position','result','error'],"
            "'properties':{"
            "'state':{'enum':['queued','running','done','failed','cancelled','abandoned']},"
            "'position':{'type':['integer','null']},'result':{},"
            "'error':{'type':['string','null']}}},"
        "'Problem':{'type':'object','required':['title','status','code','detail'],'properties':{"
            "'title':{'type':'string'},'status':{'type':'integer'},"
            "'code':" SHARED("schemas", "Status") ",'detail':{'type':'string'},"
            "'field':{'type':'string'},'sqlstate':{'type':'string'},"
            "'index':{'type':'integer'},'key':{}}}},"
    "'responses':{"
        "'Done':{'description':'Nothing is left to do',"
            "'headers':{'Carpool-Status':{'schema':" SHARED("schemas", "Status") "}}},"
        "'Problem':{'description':'A miss or a failure','content':{"
            "'application/problem+json':{'schema':" SHARED("schemas", "Problem") "}}}}},"
    "'paths':{"
    BUILT_IN("/healthz", "liveness", "The process runs", "'security':[],")
    BUILT_IN("/readyz", "readiness", "Calls can be served", "'security':[],")
    BUILT_IN("/metrics", "metrics", "Prometheus text", "")
    BUILT_IN("/_/describe", "describeAll", "Describe every pipeline", "")
    BUILT_IN("/_/describe/{pipeline}", "describe", "Describe one pipeline", PIPELINE_PARAMETER)
    "'/_/reserve':{'post':{'operationId':'reserveSequences',"
        "'summary':'Reserve sequence numbers that the producer has never used',"
        "'parameters':[{'name':'Carpool-Producer','in':'header','required':true,"
            "'schema':{'type':'string'}}],"
        REQUEST("{'type':'object','required':['count'],'properties':{"
                "'count':{'type':'integer','minimum':1}}}")
        RESPONSES(SUCCESS("Reserved", "{'type':'object','required':['first'],'properties':{"
                                      "'first':{'type':'integer','format':'int64'}}}")) "}},"
    "'/_/delay/{pipeline}':{'put':{'operationId':'setMaxDelay',"
        "'summary':'Set how long writes wait for company'," PIPELINE_PARAMETER
        REQUEST("{'type':'object','required':['delay_us'],'properties':{"
                "'delay_us':{'type':['integer','null']},'partition':{'type':'string'}}}")
        RESPONSES(NO_CONTENT) "}}";

static const char list_read[] =
    ",'/$N/query':{'post':{" OPERATION("query", "Read a list of keys")
    "'parameters':[" READ_HEADERS "]," REQUEST(ARRAY_OF("$K"))
    RESPONSES(SUCCESS("One for each key, null for a miss",
                      ARRAY_OF("{'anyOf':[$R,{'type':'null'}]}"))) "}}";

static const char list_write[] =
    ",'/$N':{'post':{" OPERATION("write", "Write one item or a list")
    "'parameters':[" WRITE_HEADERS "," SHARED("parameters", "Op") "],"
    REQUEST("{'oneOf':[$W," ARRAY_OF("$W") "]}")
    RESPONSES(SUCCESS("For a list, one result each; for one item, its row if preferred",
                      "{'anyOf':[" ARRAY_OF(SHARED("schemas", "Result")) ",$R]}") NO_CONTENT) "}}";

static const char keyed_read[] =
    ",'/$N$S':{'parameters':[$P],'get':{" OPERATION("get", "Read one key")
    "'parameters':[" READ_HEADERS "]," RESPONSES(SUCCESS("Found", "$R")) "}";

static const char keyed_writes[] =
    KEYED_WRITE("put", "put", "Insert the row, or replace it", REQUEST("$W"))
    KEYED_WRITE("patch", "merge", "Set the given fields of a row that exists", REQUEST("$W"))
    KEYED_WRITE("delete", "delete", "Delete the row", "");

static const char eviction[] =
    ",'/$N/evict':{'post':{" OPERATION("evict", "Drop these keys from the cache, or with none, all")
    REQUEST(ARRAY_OF("$K")) RESPONSES(NO_CONTENT) "}}";

static const char job_calls[] =
    ",'/$N/{id}':{'parameters':[" SHARED("parameters", "Timeout") ","
        "{'name':'id','in':'path','required':true,'schema':{'type':'string'}}],"
    "'put':{" OPERATION("submit", "Submit a job under an id of your own") REQUEST("$W")
        RESPONSES("'202':{'description':'Its ticket'," TICKET "},") "},"
    "'get':{" OPERATION("look", "Look at a job")
        "'parameters':[{'name':'watch','in':'query','schema':{'const':true},"
            "'description':'Wait until the job has ended or the time is up'}],"
        RESPONSES("'200':{'description':'Its ticket'," TICKET "},") "},"
    "'delete':{" OPERATION("cancel", "Cancel a job")
        RESPONSES("'200':{'description':'Its ticket'," TICKET "},") "}}";
// clang-format on

static struct carpool_value property(struct carpool_row row, const char *name)
{
    struct carpool_value value = {.type = CARPOOL_NULL};
    carpool_row_find(row, name, &value);
    return value;
}

static bool is(struct carpool_row row, const char *flag)
{
    return property(row, flag).integer != 0;
}

/* The next of the fields that have `flag` set. */
static bool next_field(struct carpool_rows *fields, const char *flag, struct carpool_row *field)
{
    while (carpool_rows_next(fields, field)) {
        if (is(*field, flag)) {
            return true;
        }
    }
    return false;
}

static size_t count_fields(struct carpool_rows fields, const char *flag)
{
    struct carpool_row field;
    size_t count = 0;
    while (next_field(&fields, flag, &field)) {
        count++;
    }
    return count;
}

/* A comma straight after an opening bracket is dropped, so that lists can be made by macros. */
static void put_plain(struct buffer *out, struct carpool_text text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == ',') {
            json_put_separator(out);
        } else {
            buffer_append(out, text.data[i] == '\'' ? "\"" : &text.data[i], 1);
        }
    }
}

static void put(struct buffer *out, const char *text)
{
    put_plain(out, text_of(text));
}

/* Percent-encoded, which is safe in a path, a path's template and a JSON string alike. */
static void put_url_name(struct buffer *out, struct carpool_text name)
{
    for (size_t i = 0; i < name.size; i++) {
        const unsigned char byte = (unsigned char)name.data[i];
        const bool is_plain = isalnum(byte) || byte == '_' || byte == '-' || byte == '.';
        buffer_printf(out, is_plain ? "%c" : "%%%02X", byte);
    }
}

static void put_bound(struct buffer *out, const char *keyword, struct carpool_value bound)
{
    if (bound.type != CARPOOL_NULL) {
        json_put_name(out, text_of(keyword));
        json_put_value(out, &bound);
    }
}

static void put_type(struct buffer *out, struct carpool_row field)
{
    static const struct {
        const char *ours;
        const char *type;
        const char *more;
    } types[] = {
        {"integer", "'integer'", ",'format':'int64'"},
        {"boolean", "'boolean'", ""},
        {"decimal", "'number'", ""},
        {"uuid", "'string'", ",'format':'uuid'"},
        {"bytes", "'string'", ",'contentEncoding':'base64'"},
        {"array", "'array','string'", ",'items':{}"},
        {"timestamp", "'string'", ",'format':'date-time'"},
        {"date", "'string'", ",'format':'date'"},
        {"other", "'string'", ""},
    };
    size_t i = 0;
    while (i < COUNT_OF(types) - 1 && !text_is(property(field, "type").text, types[i].ours)) {
        i++;
    }
    const bool is_list = is(field, "nullable") || strchr(types[i].type, ',') != NULL;
    put(out, is_list ? ",'type':[" : ",'type':");
    put(out, types[i].type);
    put(out, is(field, "nullable") ? ",'null'" : "");
    put(out, is_list ? "]" : "");
    put(out, is(field, "local_time") ? "" : types[i].more);
}

static bool takes_documents(struct carpool_row field)
{
    const struct carpool_text type = property(field, "type").text;
    return text_is(type, "json") || text_is(type, "array");
}

/* The rules bind what is sent; rows written by others may break them. */
static void put_field_schema(struct buffer *out, struct carpool_row field, bool with_rules)
{
    put(out, "{'description':");
    json_put_string(out, property(field, "sql_type").text);
    if (!text_is(property(field, "type").text, "json")) {
        put_type(out, field);
    }
    if (with_rules) {
        put_bound(out, "minimum", property(field, "min"));
        put_bound(out, "maximum", property(field, "max"));
    }
    put(out, "}");
}

static void put_object_schema(struct buffer *out, struct carpool_rows fields, bool is_input)
{
    struct carpool_row field;
    put(out, "{'type':'object','additionalProperties':false,'properties':{");
    while (next_field(&fields, is_input ? "input" : "output", &field)) {
        json_put_name(out, property(field, "name").text);
        put_field_schema(out, field, is_input);
    }
    put(out, "}}");
}

static void put_answer_schema(struct buffer *out, const struct described_pipeline *pipeline)
{
    struct carpool_rows fields = pipeline->fields;
    struct carpool_row field;
    const bool many = is(pipeline->properties, "many");
    put(out, many ? "{'type':'array','items':" : "");
    if (is(pipeline->properties, "bare") && next_field(&fields, "output", &field)) {
        put_field_schema(out, field, false);
    } else {
        put_object_schema(out, pipeline->fields, false);
    }
    put(out, many ? "}" : "");
}

/* An array or an object in a list of keys holds a key's parts, so a document goes inside one. */
static void put_key_schema(struct buffer *out, struct carpool_rows fields)
{
    const size_t count = count_fields(fields, "key");
    struct carpool_row field;
    if (count == 0) {
        put(out, "{'type':'array','maxItems':0}");
        return;
    }
    struct carpool_rows first = fields;
    const bool has_parts =
        count > 1 || (next_field(&first, "key", &field) && takes_documents(field));
    if (has_parts) {
        buffer_printf(out, "{\"type\":\"array\",\"minItems\":%zu,\"maxItems\":%zu", count, count);
        put(out, ",'prefixItems':[");
    }
    for (size_t i = 0; next_field(&fields, "key", &field); i++) {
        put(out, i > 0 ? "," : "");
        put_field_schema(out, field, true);
    }
    put(out, has_parts ? "]}" : "");
}

static void put_key_segments(struct buffer *out, struct carpool_rows fields)
{
    struct carpool_row field;
    while (next_field(&fields, "key", &field)) {
        put(out, "/{");
        put_url_name(out, property(field, "name").text);
        put(out, "}");
    }
}

static void put_key_parameters(struct buffer *out, struct carpool_rows fields)
{
    struct carpool_row field;
    while (next_field(&fields, "key", &field)) {
        put(out, ",{'in':'path','required':true,'name':'");
        put_url_name(out, property(field, "name").text);
        put(out, "','schema':");
        if (takes_documents(field)) {
            put(out, "{'type':'string'}");
        } else {
            put_field_schema(out, field, true);
        }
        put(out, "}");
    }
}

static void put_piece(struct buffer *out, char letter, const struct described_pipeline *pipeline)
{
    switch (letter) {
    case 'N':
        put_url_name(out, pipeline->name);
        break;
    case 'S':
        put_key_segments(out, pipeline->fields);
        break;
    case 'P':
        put_key_parameters(out, pipeline->fields);
        break;
    case 'K':
        put_key_schema(out, pipeline->fields);
        break;
    case 'W':
        put_object_schema(out, pipeline->fields, true);
        break;
    case 'R':
        put_answer_schema(out, pipeline);
        break;
    default:
        buffer_printf(out, "$%c", letter);
    }
}

static void put_template(struct buffer *out, const char *rest,
                         const struct described_pipeline *pipeline)
{
    for (const char *sign = strchr(rest, '$'); sign != NULL; sign = strchr(rest, '$')) {
        put_plain(out, (struct carpool_text){rest, (size_t)(sign - rest)});
        put_piece(out, sign[1], pipeline);
        rest = sign + 2;
    }
    put(out, rest);
}

static void put_paths(struct buffer *out, const struct described_pipeline *pipeline)
{
    if (is(pipeline->properties, "jobs")) {
        put_template(out, job_calls, pipeline);
        return;
    }
    const bool readable = is(pipeline->properties, "readable");
    const bool writable = is(pipeline->properties, "writable");
    const struct carpool_text cache = property(pipeline->properties, "cache").text;
    put_template(out, cache.size > 0 && !text_is(cache, "off") ? eviction : "", pipeline);
    put_template(out, readable ? list_read : "", pipeline);
    put_template(out, writable ? list_write : "", pipeline);
    if (readable && count_fields(pipeline->fields, "key") > 0) {
        put_template(out, keyed_read, pipeline);
        put_template(out, writable ? keyed_writes : "", pipeline);
        put(out, "}");
    }
}

void openapi_put(struct buffer *out, struct call_reader *pipelines)
{
    struct carpool_result result;
    put(out, opening);
    while (call_next_result(pipelines, &result)) {
        struct described_pipeline pipeline = {.fields = result.rows};
        if (carpool_rows_next(&pipeline.fields, &pipeline.properties)) {
            pipeline.name = property(pipeline.properties, "name").text;
            put_paths(out, &pipeline);
        }
    }
    put(out, "}}");
}
