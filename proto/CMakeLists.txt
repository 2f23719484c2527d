# The flat records, and the tables and helpers that both sides share. Needs only libc.
add_library(proto_record STATIC base/arena.c base/buffer.c base/file.c base/flags.c
                                base/measure.c record/kinds.c record/record.c
                                record/row.c record/types.c)

# The JSON form, shared by the HTTP door and the CLI.
pkg_check_modules(JSON_FORM REQUIRED IMPORTED_TARGET yajl nettle)
add_library(proto_json STATIC json/base64.c json/read.c json/write.c)
target_link_libraries(proto_json PUBLIC proto_record PRIVATE PkgConfig::JSON_FORM unistring)

# The protobuf form of the records.
pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET GLOBAL libprotobuf-c)
find_program(PROTOC protoc REQUIRED)
find_program(PROTOC_GEN_C protoc-gen-c REQUIRED)

# target_protobuf(TARGET NAME): compiles NAME.proto, from the current folder, into TARGET.
# protobuf-c cuts a `string` at a NUL, so it is given a copy with `bytes`, the same on the wire.
function(target_protobuf target name)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(
    OUTPUT ${folder}/${name}.pb-c.c ${folder}/${name}.pb-c.h
    COMMAND sed -E "s/^( *(repeated )?)string /\\1bytes /"
            ${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto > ${name}.proto
    COMMAND ${PROTOC} --plugin=${PROTOC_GEN_C} --c_out=. ${name}.proto
    WORKING_DIRECTORY ${folder}
    DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto
    VERBATIM)
  target_sources(${target} PRIVATE ${folder}/${name}.pb-c.c ${folder}/${name}.pb-c.h)
  set_source_files_properties(${folder}/${name}.pb-c.c PROPERTIES COMPILE_OPTIONS -w)
  target_include_directories(${target} SYSTEM PUBLIC ${folder})
endfunction()

# target_field_numbers(TARGET NAME [GROUP=REGEX...]): gives TARGET the header NAME.numbers.h, with
# the number of each field and enum value in NAME.proto, for NUMBER in protobuf/wire.h. The messages
# that match a REGEX are also listed as GROUP, which compiles only if they agree on their numbers.
function(target_field_numbers target name)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${name}.proto)
  file(STRINGS ${name}.proto lines)
  foreach(line IN LISTS lines)
    if(line MATCHES "^(message|enum) ([A-Za-z0-9]+)")
      set(message ${CMAKE_MATCH_2})
    elseif(line MATCHES "^[^/]* ([A-Za-z0-9_]+) = ([0-9]+)")
      set(definition "${CMAKE_MATCH_1} ${CMAKE_MATCH_2}")
      foreach(group "${message}=.*" ${ARGN})
        string(REGEX MATCH "(.*)=(.*)" group ${group})
        set(prefix ${CMAKE_MATCH_1})
        if(message MATCHES "^(${CMAKE_MATCH_2})$")
          string(APPEND header "#define NUMBER_${prefix}_${definition}\n")
        endif()
      endforeach()
    endif()
  endforeach()
  file(CONFIGURE OUTPUT numbers/${name}.numbers.h CONTENT "${header}")
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/numbers)
endfunction()

add_library(proto_protobuf STATIC protobuf/arena.c protobuf/read_answer.c protobuf/read_request.c
                                  protobuf/write.c)
target_protobuf(proto_protobuf carpool)
target_field_numbers(proto_protobuf carpool "Request=.*Request" "Reply=.*Answer|Description"
                     "Outcome=Result|Ticket")
target_link_libraries(proto_protobuf PUBLIC proto_record PkgConfig::PROTOBUF_C)

# What the gRPC door and the client's gRPC transport share. gRPC's pkg-config file is not used:
# it names dozens of C++ libraries that only gRPC itself needs, and that may not be installed.
find_path(GRPC_INCLUDE_DIR grpc/grpc.h REQUIRED)
find_library(GRPC_LIBRARY grpc REQUIRED)
find_library(GPR_LIBRARY gpr REQUIRED)
add_library(proto_grpc STATIC grpc/link.c)
target_include_directories(proto_grpc SYSTEM PUBLIC ${GRPC_INCLUDE_DIR})
target_link_libraries(proto_grpc PUBLIC proto_record ${GRPC_LIBRARY} ${GPR_LIBRARY}
                                        Threads::Threads)
