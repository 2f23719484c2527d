add_executable(empty_grpc empty_grpc.c)
target_link_libraries(empty_grpc PRIVATE proto_grpc)
