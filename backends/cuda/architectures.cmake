# Which GPUs to build for. torch writes a compute capability as 8.6, and CMake as 86.

set(VOXOPS_OLDEST_CAPABILITY 7.5)

# The compute capabilities of this machine's GPUs, such as "8.6;9.0". Empty if it has none.
function(voxops_visible_gpus out)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE listing RESULT_VARIABLE failed ERROR_QUIET)
  set(capabilities "")
  if(NOT failed)
    string(REGEX MATCHALL "[0-9]+\\.[0-9]" capabilities "${listing}")
  endif()
  set(${out} "${capabilities}" PARENT_SCOPE)
endfunction()

# Reads a TORCH_CUDA_ARCH_LIST as torch does, into entries like 8.6 or 9.0+PTX. It drops those that
# are too old. An empty list, or "native", stands for this machine's GPUs.
function(voxops_read_capabilities text out)
  if(text STREQUAL "" OR text STREQUAL "native")
    voxops_visible_gpus(text)
  endif()
  # A name that starts with another comes before that one.
  foreach(family
      "Kepler+Tesla=3.7" "Kepler=3.5+PTX" "Maxwell+Tegra=5.3" "Maxwell=5.0 5.2+PTX"
      "Pascal=6.0 6.1+PTX" "Volta+Tegra=7.2" "Volta=7.0+PTX" "Turing=7.5+PTX" "Ampere+Tegra=8.7"
      "Ampere=8.0 8.6+PTX" "Ada=8.9+PTX" "Hopper=9.0+PTX" "Blackwell+Tegra=11.0"
      "Blackwell=10.0 10.3 12.0 12.1+PTX")
    string(REGEX MATCH "(.*)=(.*)" _ "${family}")
    string(REPLACE "${CMAKE_MATCH_1}" "${CMAKE_MATCH_2}" text "${text}")
  endforeach()

  string(REGEX MATCHALL "[^ ;,]+" entries "${text}")
  list(REMOVE_DUPLICATES entries)
  set(capabilities "")
  foreach(entry IN LISTS entries)
    if(NOT entry MATCHES "^([0-9]+\\.[0-9])[af]?(\\+PTX)?$")
      message(FATAL_ERROR "voxops: TORCH_CUDA_ARCH_LIST must be native, or hold entries like 8.6, "
        "9.0+PTX or Ampere, got '${entry}'")
    elseif(CMAKE_MATCH_1 VERSION_LESS VOXOPS_OLDEST_CAPABILITY)
      message(NOTICE "voxops: compute capability ${entry} is left out, since the minimum is "
        "${VOXOPS_OLDEST_CAPABILITY}")
    else()
      list(APPEND capabilities ${entry})
    endif()
  endforeach()
  set(${out} "${capabilities}" PARENT_SCOPE)
endfunction()

# Translates capabilities into CMake's architectures. `known` lists those that nvcc has, ascending.
# For any other it builds PTX for the nearest older one, which the driver compiles at the first use.
function(voxops_cuda_architectures capabilities known out)
  set(architectures "")
  foreach(entry IN LISTS capabilities)
    string(REGEX MATCH "^([0-9]+)\\.([0-9])([af]?)(\\+PTX)?$" _ "${entry}")
    set(number "${CMAKE_MATCH_1}${CMAKE_MATCH_2}")
    if(NOT number IN_LIST known)
      foreach(candidate IN LISTS known)
        if(candidate LESS number)
          set(older ${candidate})
        endif()
      endforeach()
      message(NOTICE "voxops: nvcc does not know compute capability ${entry}, so it gets PTX")
      list(APPEND architectures "${older}-virtual")
      continue()
    endif()
    if(number EQUAL 90)
      list(APPEND architectures 90a-real)  # Hopper's own instructions need the suffix.
    else()
      list(APPEND architectures "${number}${CMAKE_MATCH_3}-real")
    endif()
    if(CMAKE_MATCH_4)
      list(APPEND architectures "${number}-virtual")
    endif()
  endforeach()
  list(REMOVE_DUPLICATES architectures)
  set(${out} "${architectures}" PARENT_SCOPE)
endfunction()
