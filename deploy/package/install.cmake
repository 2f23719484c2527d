# What `cmake --install` installs, and the Debian package that `cpack` makes of it.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(here ${CMAKE_CURRENT_LIST_DIR})
set(made ${PROJECT_BINARY_DIR}/package)
set(libraries carpool carpool-shm)

# The programs. carpoold looks for plug-ins in ../lib/carpool, whatever the library folder is.
install(TARGETS carpoold carpool_cli)
install(TARGETS determinant DESTINATION lib/carpool)
install(FILES deploy/systemd/carpool.service DESTINATION lib/systemd/system)
install(FILES deploy/systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME carpool.conf)

# What programs and plug-ins are built with.
install(TARGETS ${libraries} EXPORT carpool INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES client/carpool.h proto/carpool_types.h server/backend/plugin/carpool_plugin.h
        TYPE INCLUDE)
install(FILES proto/carpool.proto deploy/grpc-service-config.json
        DESTINATION ${CMAKE_INSTALL_DATADIR}/carpool)

set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/carpool)
install(EXPORT carpool NAMESPACE carpool:: FILE carpool-config.cmake DESTINATION ${cmake_folder})
write_basic_package_version_file(${made}/carpool-config-version.cmake
                                 COMPATIBILITY SameMinorVersion)
install(FILES ${made}/carpool-config-version.cmake DESTINATION ${cmake_folder})

# Paths are relative to the .pc file, since the prefix may be chosen as late as `cmake --install`.
file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(library IN LISTS libraries)
  configure_file(${here}/library.pc.in ${made}/${library}.pc @ONLY)
  install(FILES ${made}/${library}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

# The manual pages and the completion both come from --help.
function(install_help target name)
  add_custom_command(
    OUTPUT ${made}/${name}.1.gz
    COMMAND ${here}/manual.sh $<TARGET_FILE:${target}> ${here}/${name}.1.in ${made}/${name}.1.gz
    DEPENDS ${target} ${here}/manual.sh ${here}/${name}.1.in
    VERBATIM)
  add_custom_target(${name}_manual ALL DEPENDS ${made}/${name}.1.gz)
  install(FILES ${made}/${name}.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  install(FILES ${here}/completion.bash RENAME ${name}
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endfunction()
install_help(carpoold carpoold)
install_help(carpool_cli carpool)

# The layout is the repository's, so that the links between pages hold.
install(FILES README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(DIRECTORY deploy/examples DESTINATION ${CMAKE_INSTALL_DOCDIR}/deploy)
install(FILES deploy/grpc-service-config.json DESTINATION ${CMAKE_INSTALL_DOCDIR}/deploy)
install(DIRECTORY client/examples DESTINATION ${CMAKE_INSTALL_DOCDIR}/client
        PATTERN node_modules EXCLUDE PATTERN __pycache__ EXCLUDE)
# carpoold carries a copy of dygraphs, for its page, and so must carry the licence.
install(FILES /usr/share/doc/libjs-dygraphs/copyright TYPE DOC RENAME copyright.dygraphs OPTIONAL)
# Likewise llhttp, where that is built from Debian's sources.
if(LLHTTP_SOURCES)
  install(FILES /usr/share/doc/node-llhttp/copyright TYPE DOC RENAME copyright.llhttp OPTIONAL)
endif()

# For packages built against the libraries. CPack's own list would take the plug-in for one.
get_target_property(soversion carpool SOVERSION)
file(WRITE ${made}/shlibs "")
foreach(library IN LISTS libraries)
  file(APPEND ${made}/shlibs "lib${library} ${soversion} carpool (>= ${PROJECT_VERSION})\n")
endforeach()

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ
    GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PACKAGE_CONTACT "The Carpool project" CACHE STRING "The Debian package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "batching gateway for PostgreSQL")
set(CPACK_PACKAGE_DESCRIPTION
    "The server, the command-line client, and the C libraries with their headers.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
# Only --dev needs it, and installing it starts a service.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS postgresql)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${here}/postinst ${made}/shlibs)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
