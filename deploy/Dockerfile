# Build from the project's root: docker build -f deploy/Dockerfile -t streamdedup .

FROM python:3.13-slim AS build
ARG EXTRAS=html
COPY pyproject.toml README.md /source/
COPY streamdedup /source/streamdedup
RUN python -m venv --without-pip /opt/streamdedup \
    && pip --python /opt/streamdedup/bin/python install --no-cache-dir "/source[${EXTRAS}]"

# Kernels compiled for the builder's own processor would be compiled again on any other.
FROM python:3.13-slim AS amd64
ARG CPU=x86-64-v3
ENV NUMBA_CPU_NAME=${CPU}

FROM python:3.13-slim AS arm64
ARG CPU=generic
ENV NUMBA_CPU_NAME=${CPU}

# BuildKit predefines TARGETARCH. A global ARG for it would blank it in older versions.
# hadolint ignore=DL3006
FROM ${TARGETARCH}
COPY --from=build /opt/streamdedup /opt/streamdedup
ENV PATH=/opt/streamdedup/bin:$PATH NUMBA_CPU_FEATURES="" NUMBA_CACHE_DIR=/opt/streamdedup/kernels
RUN python -c "from streamdedup.engine.warmup import warm_up_all_kernels; warm_up_all_kernels()" \
    && useradd --uid 10001 streamdedup
USER 10001
ENTRYPOINT ["streamdedup"]
CMD ["worker"]
