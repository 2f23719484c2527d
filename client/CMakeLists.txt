add_library(transport_shm STATIC transport_shm.c)
target_link_libraries(transport_shm PRIVATE shm)
add_library(transport_grpc STATIC transport_grpc.c)
target_link_libraries(transport_grpc PUBLIC proto_protobuf proto_grpc)
