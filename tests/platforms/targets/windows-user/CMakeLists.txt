# A project for Windows that finds an installed gradtape. See ../windows.
cmake_minimum_required(VERSION 3.18)
project(user C)

find_package(gradtape 2.0 REQUIRED)

add_executable(files ../../embedding/files.c)
target_link_libraries(files PRIVATE gradtape::io)
add_library(plugin SHARED ../../embedding/plugin.c)
target_link_libraries(plugin PRIVATE gradtape::gradtape)
add_executable(unload unload.c)
