file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.c)
add_executable(unit ${unit_sources})
target_link_libraries(unit PRIVATE cli gateway egress)

file(GLOB bench_sources CONFIGURE_DEPENDS bench/*.c)
add_executable(bench ${bench_sources})
target_link_libraries(bench PRIVATE cli)
target_compile_definitions(bench PRIVATE LUNETTE_SOURCE="${CMAKE_SOURCE_DIR}" LUNETTE_BUILD="${CMAKE_BINARY_DIR}")

add_executable(probe support/probe.c)
add_executable(show_environment support/show_environment.c)
set_target_properties(show_environment PROPERTIES LINK_OPTIONS -static-pie)
add_library(stall MODULE support/stall.c)
add_library(fault MODULE support/fault.c)
target_compile_definitions(fault PRIVATE REAL_PREFIX="$<IF:$<BOOL:${LUNETTE_SANITIZE}>,__interceptor_,__libc_>")

# With libFuzzer each target is a program. Without, it is still compiled, so that it cannot fall behind.
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.c)
foreach(source ${fuzz_sources})
    get_filename_component(name ${source} NAME_WE)
    if(LUNETTE_FUZZ)
        add_executable(fuzz_${name} ${source})
        target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    else()
        add_library(fuzz_${name} OBJECT ${source})
    endif()
    target_link_libraries(fuzz_${name} PRIVATE egress import mcp)
endforeach()

add_executable(sign_request support/sign_request.c)
target_link_libraries(sign_request PRIVATE egress)

add_executable(screen_in_pieces support/screen_in_pieces.c)
target_link_libraries(screen_in_pieces PRIVATE cli)
