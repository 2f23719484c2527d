cmake_minimum_required(VERSION 3.21)
project(carpool VERSION 0.1.0 LANGUAGES C)

option(CARPOOL_TESTS "Build the tests and the benchmark's helpers" OFF)
set(CARPOOL_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
# Assertions guard our own invariants, so they stay on in optimised builds.
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_STANDARD 23)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# A gRPC from outside the system's folders is still found once Carpool is installed.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

add_compile_options(-Wall -Wextra -Werror -Wshadow -Wformat=2 -Wstrict-prototypes
                    -Wmissing-prototypes -Wvla)
# This works around a fault of gcc 12, not undefined behaviour of ours. At -O2, with or without
# link-time optimisation, it hoists `head->previous` out of a loop that also stores to it as
# `batch->items.previous`, and so builds batches backwards.
add_compile_options(-fno-strict-aliasing)
add_compile_definitions(_GNU_SOURCE CARPOOL_VERSION="${PROJECT_VERSION}")
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/proto)
if(CARPOOL_SANITIZE)
  add_compile_options(-fsanitize=${CARPOOL_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${CARPOOL_SANITIZE})
elseif(NOT CMAKE_BUILD_TYPE STREQUAL Debug AND NOT DEFINED CMAKE_INTERPROCEDURAL_OPTIMIZATION)
  # A request passes through many small modules, and this inlines across them.
  include(CheckIPOSupported)
  check_ipo_supported(RESULT can_optimise_links)
  set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ${can_optimise_links} CACHE BOOL "Optimise at link time")
endif()
# Left alone, gcc inlines few of a request's steps, clears its structs with an instruction that is
# slow to start, and reads back two fields at once while their stores are still under way.
if(CMAKE_INTERPROCEDURAL_OPTIMIZATION AND CMAKE_C_COMPILER_ID STREQUAL GNU)
  add_compile_options(--param=max-inline-insns-auto=80 --param=inline-unit-growth=100
                      -fno-semantic-interposition -fno-tree-slp-vectorize)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    add_compile_options(-mmemset-strategy=libcall:-1:noalign)
  endif()
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

# Sets `result` to a file's bytes as the inside of a C string. Editing the file configures again.
function(read_as_literal path result)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  set(${result} "${bytes}" PARENT_SCOPE)
endfunction()

add_subdirectory(proto)
add_subdirectory(shm)
add_subdirectory(server)
add_subdirectory(client)
include(deploy/package/install.cmake)
if(CARPOOL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
