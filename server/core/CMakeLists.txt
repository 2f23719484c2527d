pkg_check_modules(CORE_LIBRARIES REQUIRED IMPORTED_TARGET libsodium libxxhash)
find_library(UNISTRING unistring REQUIRED)

add_library(server_core STATIC
  schema/convert.c schema/dates.c schema/decimal.c schema/json_text.c schema/schema.c
  schema/storable.c
  call/access.c call/bind.c call/call.c call/item.c call/key_index.c
  batch/admission.c batch/answer.c batch/batch.c batch/batcher.c batch/followers.c batch/key_sort.c batch/order.c
  batch/partitioning.c batch/pipeline.c batch/queue.c batch/results.c batch/scheduler.c batch/tuning.c batch/unit.c
  batch/verdict.c
  cache/cache.c cache/evict.c cache/shared.c cache/store.c
  core.c delay.c describe.c routing.c service.c)
target_link_libraries(server_core PUBLIC server_base
                                  PRIVATE proto_json PkgConfig::CORE_LIBRARIES ${UNISTRING})
