/* Server reflection, which lets tools such as grpcurl work without carpool.proto. */
#include "reflection.pb-c.h"
#include "server/base/memory.h"
#include "server/front/grpc/duplex.h"

#define ASKS(name) GRPC__REFLECTION__V1__SERVER_REFLECTION_REQUEST__MESSAGE_REQUEST_##name
#define GIVES(name) GRPC__REFLECTION__V1__SERVER_REFLECTION_RESPONSE__MESSAGE_RESPONSE_##name

typedef Grpc__Reflection__V1__ServerReflectionRequest reflection_request;
typedef Grpc__Reflection__V1__ServerReflectionResponse reflection_response;

/* Each is a FileDescriptorSet of one file, made by protoc. */
static const uint8_t CARPOOL_SET[] = {
#include "carpool.set.inc"
};
static const uint8_t HEALTH_SET[] = {
#include "health.set.inc"
};
static const uint8_t REFLECTION_SET[] = {
#include "reflection.set.inc"
};

static const struct proto_file {
    const char *name;
    const char *symbol_prefix;
    const char *service;
    const uint8_t *set;
    size_t set_bytes;
} FILES[] = {
    {"carpool.proto", "carpool.v1.", "carpool.v1.Carpool", CARPOOL_SET, sizeof CARPOOL_SET},
    {"health.proto", "grpc.health.v1.", "grpc.health.v1.Health", HEALTH_SET, sizeof HEALTH_SET},
    {"reflection.proto", "grpc.reflection.v1.", "grpc.reflection.v1.ServerReflection",
     REFLECTION_SET, sizeof REFLECTION_SET},
};

static ProtobufCBinaryData bytes_of(const char *string)
{
    return (ProtobufCBinaryData){strlen(string), (uint8_t *)string};
}

static bool is_in_file(ProtobufCBinaryData symbol, const struct proto_file *file)
{
    return symbol.len > strlen(file->symbol_prefix) &&
           text_starts_with(protobuf_text(symbol), file->symbol_prefix);
}

static bool asks_for(const reflection_request *request, const struct proto_file *file)
{
    switch (request->message_request_case) {
    case ASKS(FILE_BY_FILENAME):
        return text_is(protobuf_text(request->file_by_filename), file->name);
    case ASKS(FILE_CONTAINING_SYMBOL):
        return is_in_file(request->file_containing_symbol, file);
    case ASKS(ALL_EXTENSION_NUMBERS_OF_TYPE):
        return is_in_file(request->all_extension_numbers_of_type, file);
    default:
        return false;
    }
}

static const struct proto_file *find_file(const reflection_request *request)
{
    for (size_t i = 0; i < COUNT_OF(FILES); i++) {
        if (asks_for(request, &FILES[i])) {
            return &FILES[i];
        }
    }
    return NULL;
}

static void send_services(struct duplex *duplex, reflection_response response)
{
    Grpc__Reflection__V1__ServiceResponse services[COUNT_OF(FILES)];
    Grpc__Reflection__V1__ServiceResponse *pointers[COUNT_OF(FILES)];
    for (size_t i = 0; i < COUNT_OF(FILES); i++) {
        grpc__reflection__v1__service_response__init(&services[i]);
        services[i].name = bytes_of(FILES[i].service);
        pointers[i] = &services[i];
    }
    Grpc__Reflection__V1__ListServiceResponse list;
    grpc__reflection__v1__list_service_response__init(&list);
    list.n_service = COUNT_OF(FILES);
    list.service = pointers;
    response.message_response_case = GIVES(LIST_SERVICES_RESPONSE);
    response.list_services_response = &list;
    duplex_send(duplex, &response.base);
}

static void send_file(struct duplex *duplex, reflection_response response,
                      const struct proto_file *file)
{
    /* A FileDescriptorSet and a FileDescriptorResponse are the same on the wire. */
    response.message_response_case = GIVES(FILE_DESCRIPTOR_RESPONSE);
    response.file_descriptor_response =
        grpc__reflection__v1__file_descriptor_response__unpack(NULL, file->set_bytes, file->set);
    memory_require(response.file_descriptor_response != NULL);
    duplex_send(duplex, &response.base);
    protobuf_c_message_free_unpacked(&response.file_descriptor_response->base, NULL);
}

static void send_no_extensions(struct duplex *duplex, reflection_response response)
{
    Grpc__Reflection__V1__ExtensionNumberResponse none;
    grpc__reflection__v1__extension_number_response__init(&none);
    none.base_type_name = response.original_request->all_extension_numbers_of_type;
    response.message_response_case = GIVES(ALL_EXTENSION_NUMBERS_RESPONSE);
    response.all_extension_numbers_response = &none;
    duplex_send(duplex, &response.base);
}

static void send_not_found(struct duplex *duplex, reflection_response response)
{
    Grpc__Reflection__V1__ErrorResponse error;
    grpc__reflection__v1__error_response__init(&error);
    error.error_code = GRPC_STATUS_NOT_FOUND;
    error.error_message = bytes_of("no such file, symbol or extension");
    response.message_response_case = GIVES(ERROR_RESPONSE);
    response.error_response = &error;
    duplex_send(duplex, &response.base);
}

static struct carpool_outcome take(struct duplex *duplex, struct carpool_text message)
{
    reflection_request *request = duplex_unpack(
        duplex, &grpc__reflection__v1__server_reflection_request__descriptor, message);
    if (request == NULL) {
        return outcome_of(CARPOOL_INVALID, "the message is not a ServerReflectionRequest");
    }
    reflection_response response;
    grpc__reflection__v1__server_reflection_response__init(&response);
    response.valid_host = request->host;
    response.original_request = request;

    const struct proto_file *file = find_file(request);
    if (request->message_request_case == ASKS(LIST_SERVICES)) {
        send_services(duplex, response);
    } else if (file == NULL) {
        send_not_found(duplex, response);
    } else if (request->message_request_case == ASKS(ALL_EXTENSION_NUMBERS_OF_TYPE)) {
        send_no_extensions(duplex, response);
    } else {
        send_file(duplex, response, file);
    }
    return outcome_of(CARPOOL_OK, "");
}

const struct duplex_method REFLECTION_METHOD = {
    .path = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
    .take = take,
};

const struct duplex_method REFLECTION_ALPHA_METHOD = {
    .path = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
    .take = take,
};
