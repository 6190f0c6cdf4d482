# A project that finds an installed gradtape. EXAMPLES is gradtape's examples folder.
cmake_minimum_required(VERSION 3.18)
project(host C CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(gradtape 2.0 REQUIRED)

add_executable(spiral "${EXAMPLES}/spiral.c")
target_link_libraries(spiral PRIVATE gradtape::gradtape)
add_executable(embed "${EXAMPLES}/embed.cpp")
target_link_libraries(embed PRIVATE gradtape::gradtape)
add_executable(files ../files.c)
target_link_libraries(files PRIVATE gradtape::io)
add_executable(solve ../solve.c)
target_link_libraries(solve PRIVATE gradtape::linalg)
