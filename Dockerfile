# docker build -t saccade .                      for the CPU
# docker build -t saccade:cuda --target cuda .   for NVIDIA GPUs
# Add --build-arg VIDEO=true to read videos. See deploy/container/README.md.

# Debian or Ubuntu. Both the build and the image start from it.
ARG BASE=debian:12-slim

# Only what the compiler reads, so that a change to anything else compiles nothing.
FROM scratch AS code
COPY CMakeLists.txt CMakePresets.json /
COPY scripts/build.sh /scripts/
COPY cmake /cmake
COPY tests /tests
COPY proto /proto
COPY runtime /runtime
COPY model /model
COPY server /server

FROM ${BASE} AS runtime
LABEL org.opencontainers.image.title="saccade" \
      org.opencontainers.image.description="Serves small vision models over HTTP"
# FFmpeg adds 200 MB and is under the GPL. The patterns match whichever version BASE has.
ARG VIDEO=false
RUN if [ "$VIDEO" = true ]; then \
        apt-get update && \
        apt-get install -y --no-install-recommends '^libavformat[0-9]+$' '^libswscale[0-9]+$' && \
        apt-get clean && rm -r /var/lib/apt/lists/*; \
    fi
# Unless it is given a token or SACCADE_PUBLIC=true, the daemon makes a token and prints it.
# These are variables, not flags, so that they hold under other arguments and reach the health check.
ENV SACCADE_LISTEN=0.0.0.0:8000 SACCADE_AUTO_TOKEN=true
# All that is ever written then goes to one folder.
ENV TMPDIR=/tmp HOME=/tmp
WORKDIR /models
USER 65532:65532
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=10s --start-period=10m CMD ["/usr/local/bin/saccade", "probe"]
ENTRYPOINT ["/usr/local/bin/saccade"]
CMD ["serve", "/models", "--builtin-if-empty"]

FROM ${BASE} AS build-cpu
WORKDIR /src
COPY scripts/packages.sh scripts/
RUN scripts/packages.sh build python
COPY scripts/torch.sh scripts/conda_install.py scripts/
RUN CUDA=0 PIP_NO_CACHE_DIR=1 scripts/torch.sh libtorch && scripts/torch.sh codecs
COPY --from=code / ./
RUN scripts/build.sh release build saccade
COPY . ./
RUN cmake --install build --component carry-all --prefix /installed && mv /installed/lib/saccade/torch /

# libtorch is a layer of its own, so an upgrade that keeps it moves little.
FROM runtime AS cpu
COPY --from=build-cpu /torch /usr/local/lib/saccade/torch
COPY --from=build-cpu /installed /usr/local

FROM ${BASE} AS build-cuda
WORKDIR /src
COPY scripts/packages.sh scripts/
RUN scripts/packages.sh build python
COPY scripts/torch.sh scripts/conda_install.py scripts/
RUN CUDA=1 PIP_NO_CACHE_DIR=1 scripts/torch.sh libtorch && scripts/torch.sh nvjpeg && scripts/torch.sh codecs
COPY --from=code / ./
RUN scripts/build.sh release build saccade saccade_cuda saccade_nvjpeg
COPY . ./
RUN cmake --install build --component carry-all --prefix /installed && mv /installed/lib/saccade/torch /

FROM runtime AS cuda
# NVIDIA's container runtime reads these, and mounts the host's driver.
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
# Where a Kubernetes device plugin that works without that runtime mounts it.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
COPY --from=build-cuda /torch /usr/local/lib/saccade/torch
COPY --from=build-cuda /installed /usr/local

# The last stage is the default.
FROM cpu
