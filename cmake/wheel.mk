# `make wheel`: one wheel for Turing to Blackwell that runs wherever torch's own does.
# It needs micromamba, for conda-forge's compiler and its copy of glibc 2.28.

RELEASE := $(CURDIR)/build/release
TOOLCHAIN := $(RELEASE)/toolchain
TOOLCHAIN_CXX := $(TOOLCHAIN)/bin/x86_64-conda-linux-gnu-g++
NEWER_SYMBOLS := $(RELEASE)/manylinux_symbols.o

# The wheel's dependencies bring these libraries, so it holds no copy of them.
FROM_DEPENDENCIES := libtorch* libc10* libcudart* libtbb*

# A part of the file's name, such as 0torch2110cu130. It must start with a digit.
BUILD_TAG = 0torch$(shell python -c 'import torch; print(torch.__version__)' | tr -d .+)

.PHONY: wheel
wheel: export TORCH_CUDA_ARCH_LIST ?= 7.5;8.0;8.6;9.0;10.0;12.0+PTX
wheel: export CXX := $(TOOLCHAIN_CXX)
wheel: export CUDAHOSTCXX := $(TOOLCHAIN_CXX)
wheel: export LDFLAGS := $(NEWER_SYMBOLS) -pthread
wheel: $(VENV)/compiler.txt $(VENV)/wheel.txt $(NEWER_SYMBOLS)  ## Build it into dist/.
	rm -rf $(RELEASE)/untagged
	CUDACXX=$$(echo $(VENV)/lib/python3*/site-packages/nvidia/cu*/bin/nvcc) \
	python -m pip wheel --no-build-isolation --no-deps --verbose --wheel-dir $(RELEASE)/untagged . \
		-Cbuild-dir='$(RELEASE)/{wheel_tag}' -Cwheel.build-tag=$(BUILD_TAG) \
		-Ccmake.define.VOXOPS_WERROR=$(WERROR) -Ccmake.define.VOXOPS_CUDA_LINE_INFO=OFF \
		-Clogging.level=WARNING
	auditwheel repair --plat manylinux_2_28_x86_64 --only-plat --wheel-dir dist \
		$(FROM_DEPENDENCIES:%=--exclude '%') $(RELEASE)/untagged/*.whl

$(NEWER_SYMBOLS): cmake/manylinux_symbols.cpp | $(TOOLCHAIN_CXX)
	$(TOOLCHAIN_CXX) -std=c++20 -O2 -fPIC -c $< -o $@

# As it comes, this compiler writes its own folder into the library search path of all that it links.
$(TOOLCHAIN_CXX):
	micromamba create --yes --prefix $(TOOLCHAIN) --override-channels --channel conda-forge \
		gxx_linux-64=13.4 sysroot_linux-64=2.28
	sed -i 's/%{!static:-rpath [^}]*}//' $(TOOLCHAIN)/lib/gcc/*/*/specs
