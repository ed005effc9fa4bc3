FROM docker.io/library/python:3.14-slim AS base

FROM base AS build
RUN pip install --no-cache-dir uv==0.14.1
ENV UV_PROJECT_ENVIRONMENT=/opt/faceroll \
    UV_PYTHON_DOWNLOADS=never \
    UV_COMPILE_BYTECODE=1 \
    UV_NO_CACHE=1
# For an execution provider, such as "--extra openvino".
ARG UV_SYNC_FLAGS=""
WORKDIR /src
# Dependencies first, so that a change to the source does not install them again.
COPY pyproject.toml uv.lock ./
RUN uv sync --locked --no-dev --no-install-project $UV_SYNC_FLAGS
COPY . .
RUN uv sync --locked --no-dev --no-editable $UV_SYNC_FLAGS
# Where the hub cannot be reached, the service starts as classic and fetches them later.
RUN mkdir /models && (/opt/faceroll/bin/faceroll models fetch --to /models || true)

FROM base
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data faceroll \
    && install -d -m 700 -o faceroll -g faceroll /data
COPY --from=build /opt/faceroll /opt/faceroll
COPY --from=build --chown=10001:10001 /models /data/models
# The installed package is read-only, so compiled code is cached in the volume.
ENV PATH=/opt/faceroll/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    FACEROLL_DATA_DIR=/data \
    NUMBA_CACHE_DIR=/data/.cache/numba
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=30s --timeout=5s --start-period=60s \
    CMD ["python", "-I", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["faceroll", "serve", "--host", "0.0.0.0"]
