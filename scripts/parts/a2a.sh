# shellcheck shell=bash disable=SC2154 # tools.sh sets $tools
# What the all-to-all tests need: Open MPI, an emulator for the arm64 kernels, and NVIDIA's compilers and
# headers, against which the kernels and the stand-in driver are built. None of it needs a GPU.
debian mpirun openmpi-bin
debian qemu-aarch64-static qemu-user-static
debian g++ g++
# The oldest NVRTC of CUDA 12, since a driver refuses PTX that is newer than itself.
once nvrtc conda nvrtc cuda-nvrtc=12.0.76
once cuda conda cuda cuda-version=13.1 cuda-cudart-dev cuda-crt-dev_linux-64 cuda-driver-dev cuda-cupti-dev cuda-nvcc-tools nccl
once clang conda clang clang-tools=22

export PLATEAU_TEST_NVRTC=$tools/nvrtc/lib/libnvrtc.so.12 PLATEAU_TEST_CUDA=$tools/cuda
PLATEAU_TEST_MPIRUN=$(command -v mpirun) PLATEAU_TEST_QEMU=$(command -v qemu-aarch64-static)
export PLATEAU_TEST_MPIRUN PLATEAU_TEST_QEMU

# The stand-in includes the kernels, so clang-tidy reads both.
lint_kernels() (
  cd internal/a2a/gpu || exit
  "$tools/clang/bin/clang-format" --dry-run --Werror kernels/*.cu testdata/standin/*
  "$tools/clang/bin/clang-tidy" --quiet testdata/standin/standin.cpp -- -std=c++23 -Wall -Wextra \
    -isystem "$tools/cuda/include" -isystem "$tools/cuda/targets/x86_64-linux/include" \
    -idirafter "$(g++ -print-file-name=include)"
)
linters+=(lint_kernels)
