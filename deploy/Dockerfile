# From the repository's root: docker build -f deploy/Dockerfile -t localhost/carpool:0.1.0 .

FROM debian:12-slim AS build
COPY --from=mambaorg/micromamba:2 /bin/micromamba /usr/local/bin/
WORKDIR /carpool
COPY deploy/install-deps.sh deploy/
RUN deploy/install-deps.sh && apt-get install --yes --no-install-recommends ca-certificates
COPY . .
RUN deploy/build-current.sh /opt/grpc build && cpack --config build/CPackConfig.cmake -B /package
# Of gRPC's prefix, the image gets only the libraries that carpoold loads.
RUN mkdir /grpc && cp --dereference $(ldd build/bin/carpoold | grep -o '/opt/grpc/[^ ]*') /grpc

FROM debian:12-slim
COPY --from=build /grpc /opt/grpc/lib
RUN --mount=from=build,source=/package,target=/package \
    apt-get update && \
    apt-get install --yes --no-install-recommends /package/carpool_*.deb ca-certificates && \
    rm -rf /var/lib/apt/lists/* && \
    useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin carpool
USER 10001:10001
EXPOSE 5051 5080
ENTRYPOINT ["carpoold"]
CMD ["--config", "/etc/carpool/carpool.yaml"]
