# From the project's root: docker build --file deploy/Dockerfile --tag adaptpool:0.3.0 .

# Any image with micromamba on its PATH, and any with glibc 2.34 or later.
ARG BUILDER_IMAGE=mambaorg/micromamba:2.3.2-debian12-slim
ARG RUNTIME_IMAGE=debian:12-slim

FROM ${BUILDER_IMAGE} AS packages
# hadolint ignore=DL3002,DL3066
USER root
COPY environment.yml /src/
COPY deploy/libraries /src/deploy/libraries
RUN micromamba create --yes --quiet --prefix /opt/conda-env \
        --file "/src/deploy/libraries/$(uname -m).yml"

FROM packages AS builder
ENV PATH=/opt/conda-env/bin:/usr/bin:/bin \
    CCACHE_DIR=/ccache
COPY . /src
# Warnings are not errors here, so that a newer compiler cannot break a release.
RUN --mount=type=cache,target=/ccache \
    cmake -S /src -B /build -G Ninja -DCMAKE_UNITY_BUILD=ON -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
        -DCMAKE_PREFIX_PATH=/opt/conda-env -DADAPTPOOL_BUILD_TESTS=OFF -DADAPTPOOL_WERROR=OFF \
    && cmake --build /build --parallel "$(nproc)" --target adaptpool adaptpool-server \
    && bash /src/deploy/bundle.sh /opt/conda-env /build /opt/adaptpool

# Not part of the image: `--target test` runs the C++ tests on the image's libraries.
FROM builder AS test
RUN --mount=type=cache,target=/ccache \
    cmake -S /src -B /build -DADAPTPOOL_BUILD_TESTS=ON \
    && cmake --build /build --parallel "$(nproc)" \
    && ctest --test-dir /build --parallel "$(nproc)" --output-on-failure --no-tests=error

FROM ${RUNTIME_IMAGE}
COPY --from=builder /opt/adaptpool /opt/adaptpool
# The public authorities, which the command trusts without --tls-ca. A slim base has none.
COPY --from=builder /opt/conda-env/ssl/cacert.pem /etc/ssl/certs/ca-certificates.crt
ENV PATH=/opt/adaptpool/bin:/usr/local/bin:/usr/bin:/bin \
    ADAPTPOOL_LISTEN=0.0.0.0:50051 \
    ADAPTPOOL_HEALTH_LISTEN=0.0.0.0:50052
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
EXPOSE 50051 50052
# The health port stays in plaintext when the main one has TLS.
HEALTHCHECK --interval=10s --timeout=6s \
    CMD ["adaptpool", "health", "--server", "127.0.0.1:50052"]
ENTRYPOINT ["adaptpool-server"]
