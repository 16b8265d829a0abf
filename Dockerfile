# glibc, since the CEL library has no wheel for musl.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN python -m venv /opt/gpuwarden
WORKDIR /source
COPY requirements.lock ./
RUN /opt/gpuwarden/bin/pip install --only-binary :all: --no-deps --requirement requirements.lock
COPY pyproject.toml README.md ./
COPY deploy/kustomize deploy/kustomize
COPY examples examples
COPY policies policies
COPY webhook webhook
RUN /opt/gpuwarden/bin/pip install --no-deps . && /opt/gpuwarden/bin/pip check

FROM ${BASE}
COPY --from=build /opt/gpuwarden /opt/gpuwarden
ENV PATH=/opt/gpuwarden/bin:$PATH HOME=/tmp PYTHONUNBUFFERED=1
# A number, so that the kubelet can tell that it is not root.
USER 65532:65532
EXPOSE 8443
ENTRYPOINT ["gpuwarden"]
CMD ["--help"]
