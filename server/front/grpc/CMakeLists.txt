pkg_check_modules(GRPC_DOOR REQUIRED IMPORTED_TARGET libsodium zlib)

add_library(front_grpc STATIC corks.c door.c duplex.c health.c message.c reflection.c security.c
                              sockets.c stream.c unary.c)
target_protobuf(front_grpc health)
target_protobuf(front_grpc reflection)
target_link_libraries(front_grpc PRIVATE front server_config proto_protobuf proto_grpc
                                         PkgConfig::GRPC_DOOR)

# What reflection hands out: each .proto as protoc compiles it, with its comments.
foreach(proto ${PROJECT_SOURCE_DIR}/proto/carpool.proto ${CMAKE_CURRENT_SOURCE_DIR}/health.proto
              ${CMAKE_CURRENT_SOURCE_DIR}/reflection.proto)
  cmake_path(GET proto STEM name)
  cmake_path(GET proto PARENT_PATH folder)
  set(set ${CMAKE_CURRENT_BINARY_DIR}/generated/${name}.set)
  add_custom_command(
    OUTPUT ${set}.inc
    COMMAND ${PROTOC} -I${folder} --include_source_info --descriptor_set_out=${set} ${proto}
    COMMAND ${CMAKE_COMMAND} -DINPUT=${set} -DOUTPUT=${set}.inc
            -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
    DEPENDS ${proto} embed.cmake
    VERBATIM)
  target_sources(front_grpc PRIVATE ${set}.inc)
endforeach()
