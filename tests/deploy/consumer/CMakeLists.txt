# A project that knows Carpool only as an installed package.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES C)

find_package(carpool 0.1 REQUIRED)
foreach(library carpool carpool-shm)
  add_executable(with-${library} ${EXAMPLE})
  target_link_libraries(with-${library} PRIVATE carpool::${library})
endforeach()
