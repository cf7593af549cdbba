find_package(absl CONFIG REQUIRED)
find_package(hwy 1.3 CONFIG REQUIRED)
find_package(Threads REQUIRED)

# A fused multiply-add would round differently from one code path, or target, to the next.
add_compile_options(-ffp-contract=off)

# Each layer uses only those before it.
add_subdirectory(base)
add_subdirectory(system)
add_subdirectory(plan)
add_subdirectory(cpu/kernels)
add_subdirectory(cpu/tiles)
add_subdirectory(cpu/passes)
add_subdirectory(cpu/gradient)
add_subdirectory(cpu)
