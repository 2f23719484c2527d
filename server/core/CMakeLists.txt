pkg_check_modules(CORE_LIBRARIES REQUIRED IMPORTED_TARGET libsodium libxxhash)
find_library(UNISTRING unistring REQUIRED)

add_library(server_core STATIC
  access.c admission.c answer.c arena.c batcher.c bind.c call.c convert.c core.c decimal.c delay.c
  describe.c followers.c item.c key_index.c key_sort.c loopback.c memory.c order.c partitioning.c
  pipeline.c queue.c results.c routing.c schema.c storable.c dates.c json_text.c verdict.c
  cache.c cache_evict.c cache_shared.c store.c store_index.c)
target_link_libraries(server_core PUBLIC proto_record
                                  PRIVATE PkgConfig::CORE_LIBRARIES ${UNISTRING})
