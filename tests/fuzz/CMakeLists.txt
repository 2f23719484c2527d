# add_fuzz_target(NAME LIBRARIES ...): fuzz_NAME in the build that tests/fuzz/run makes, and in any
# other a Check suite that replays corpus/NAME.
function(add_fuzz_target name)
  cmake_parse_arguments(FUZZ "" "" "LIBRARIES" ${ARGN})
  if(CARPOOL_SANITIZE MATCHES fuzzer-no-link)
    add_executable(fuzz_${name} ${name}_fuzz.c)
    target_link_libraries(fuzz_${name} PRIVATE libfuzzer_entry ${FUZZ_LIBRARIES} -fsanitize=fuzzer)
  else()
    add_check_suite(corpus_${name} SOURCES replay.c ${name}_fuzz.c LIBRARIES ${FUZZ_LIBRARIES})
    target_compile_definitions(test_corpus_${name} PRIVATE
                               CORPUS="${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name}")
  endif()
endfunction()

add_library(libfuzzer_entry OBJECT libfuzzer.c)
add_library(gateway STATIC gateway.c)
target_link_libraries(gateway PUBLIC server_core proto_json proto_protobuf PRIVATE unistring)

add_fuzz_target(config LIBRARIES server_config server_tokens)
add_fuzz_target(json LIBRARIES gateway)
add_fuzz_target(protobuf LIBRARIES gateway)
add_fuzz_target(record LIBRARIES gateway)
add_fuzz_target(ring LIBRARIES shm proto_record)
add_fuzz_target(pgoutput LIBRARIES feed_pgoutput)
add_fuzz_target(http LIBRARIES front_http gateway)
