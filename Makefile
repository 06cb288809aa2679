# A thin front for CMake and scripts/. Every target installs what it lacks, and says so.
#
#   make              build build/saccade; CUDA=1 fetches a libtorch with CUDA even with no GPU here
#   make run          serve the built-in model; MODEL=aliked, superpoint or a file's path for
#                     another, and FLAGS="--listen ..." for the daemon's flags
#   make install      into PREFIX=/usr/local, under DESTDIR; CARRY=none, libtorch or all says which
#                     libraries come along. make deb and make tarball write to build/packages
#   make test         unit, kernel and end-to-end tests
#   make sanitize     the same under ASan with UBSan (make asan), then the tests of threads under
#                     TSan (make tsan)
#   make soak         ten minutes of mixed traffic, with every reply checked; SECONDS= and SEED= (even for TLS)
#   make fuzz         a short, seeded libFuzzer run of each parser; SECONDS=600 for a long one
#   make tiers-check  check the NEON and AVX-512 kernels in emulation
#   make model-check  export published models, and compare the daemon with their own libraries
#   make clients-check  tritonclient, perf_analyzer, KServe, pycolmap and schemathesis on the daemon;
#                     make browser-check tries the page in Chromium, and make r-check the R example
#   make deploy-check  the packages, systemd, the image, Kubernetes, Slurm and HAProxy; needs root
#   make wheel-check  build and test against PyPI's torch, the oldest supported and the newest
#   make sim-check    the tests of what crosses to a device and back, on the simulated CUDA runtime
#   make cuda-check   compile, link and start the real CUDA build, and rehearse gpu-check offline
#   make gpu-check    on a machine with a GPU: tests, a benchmark and a report
#   make gpu-kit      the libraries that gpu-check needs on an offline machine
#   make lint         clang-format, clang-tidy, ruff, mypy and ShellCheck; make format rewrites
#   make docs         write the tables of settings, errors and metrics into the manual
#   make bench        against other engines and servers; FLAGS="--only superpoint" runs one row.
#                     make bench-kernels times layers, and make bench-NAME runs tests/bench/NAME.py

BENCHMARKS := bench-stream bench-overload bench-threads bench-cliff bench-client
BENCHMARKS += bench-precision bench-sift bench-latency bench-match

.PHONY: build run test sanitize asan tsan soak fuzz tiers-check model-check wheel-check lint format
.PHONY: clients-check browser-check r-check deploy-check
.PHONY: sim-check cuda-check gpu-check gpu-kit bench bench-check bench-kernels $(BENCHMARKS) clean
.PHONY: install deb tarball docs
.NOTPARALLEL:
.DELETE_ON_ERROR:

PYTHON := .deps/python/bin/python
PREFIX ?= /usr/local
from_home = $(patsubst ~/%,$(HOME)/%,$1)

ifneq ($(filter superpoint aliked,$(MODEL)),)
EXPORTED := build/models/$(MODEL).pt2
MODEL_ARGUMENT := $(EXPORTED)
else ifneq ($(filter-out superpoint-slim,$(MODEL)),)
MODEL_ARGUMENT := "$(call from_home,$(MODEL))"
endif

build:
	@scripts/build.sh release build

run: build $(EXPORTED)
	@exec build/saccade serve $(MODEL_ARGUMENT) $(FLAGS)

build/models/%.pt2:
	@mkdir -p $(@D)
	@python=$$(scripts/torch.sh python) && PYTHONPATH=python "$$python" -m saccade export $* -o $@

# Under sudo another Python, and so another libtorch, might be found: what is built is installed.
install: $(if $(and $(SUDO_USER),$(wildcard build/saccade)),,build)
	@umask 022 && DESTDIR="$(DESTDIR)" cmake --install build --prefix "$(call from_home,$(PREFIX))" \
		$(if $(CARRY),--component carry-$(or $(filter none libtorch all,$(CARRY)),$(error CARRY must be none, libtorch or all)))

deb tarball: build
	@scripts/package.sh $@ build build/packages

test: .deps/python/.tests
	@scripts/test.sh release build

sanitize: asan tsan

asan tsan: .deps/python/.tests
	@scripts/test.sh $@ build/$@
	@scripts/soak.sh $@ build/$@ 15 $(if $(filter asan,$@),2,1)

soak: .deps/python/.tests
	@scripts/soak.sh release build $(or $(SECONDS),600) $(or $(SEED),1)

fuzz:
	@scripts/fuzz.sh $(SECONDS)

tiers-check:
	@scripts/tiers_check.sh

model-check: build .deps/python/.tests
	@scripts/model_check.sh

wheel-check: .deps/python/.tests
	@scripts/wheel_check.sh
	@scripts/wheel_check.sh newest

clients-check browser-check r-check: %-check: build .deps/python/.tests
	@scripts/clients_check.sh $*

deploy-check: build .deps/python/.tests
	@scripts/deploy_check.sh

sim-check: .deps/python/.tests
	@TEST_DEVICE=sim scripts/test.sh release build @tests/e2e/crossing.txt -m "not gpu and not simulated and not pixels"

cuda-check:
	@scripts/cuda_check.sh

gpu-check:
	@scripts/gpu_check.sh $(DEVICE)

gpu-kit:
	@scripts/gpu_kit.sh

lint format: .deps/python/.tests
	@scripts/lint.sh $@

docs: build .deps/python/.tests
	@PYTHONPATH=python:tests $(PYTHON) -m support.manual

bench: build .deps/python/.tests
	@scripts/bench.sh $(FLAGS)

$(BENCHMARKS): bench-%: build .deps/python/.tests
	@PYTHONPATH=python:tests $(PYTHON) -m bench.$* $(FLAGS)

# It needs the peers.
.PHONY: bench-video
bench-video: build .deps/python/.tests
	@BENCHMARK=video scripts/bench.sh $(FLAGS)

.PHONY: bench-sfm
bench-sfm: build .deps/python/.tests
	@scripts/clients_check.sh install
	@PYTHONPATH=python:tests .deps/clients/bin/python -m bench.sfm $(FLAGS)

# They need timm and kornia.
.PHONY: bench-reduced bench-aliked
bench-reduced bench-aliked: bench-%: build .deps/python/.tests
	@scripts/model_check.sh install
	@PYTHONPATH=python:tests .deps/models/bin/python -m bench.$* $(FLAGS)

# One round: the benchmarks still run, and their answers are right.
bench-check:
	@$(MAKE) --no-print-directory bench $(BENCHMARKS) FLAGS="--rounds 1"

bench-kernels:
	@scripts/build.sh release build check_kernels
	@build/tests/check_kernels --bench $(FLAGS)

clean:
	rm -rf build

.deps/python/.tests: tests/requirements.txt scripts/torch.sh
	@scripts/torch.sh pinned-python >/dev/null
	@echo "Installing with pip into .deps/python:" $$(grep -o "^[a-z][^ ]*" $(filter %.txt,$^))
	@$(PYTHON) -m pip install --quiet --disable-pip-version-check --root-user-action=ignore -r $(filter %.txt,$^)
	@touch $@
