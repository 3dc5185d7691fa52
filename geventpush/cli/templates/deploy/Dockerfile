# Build this with a clone of geventpush as its context:
#
#   docker build --file Dockerfile --tag geventpush PATH_OF_THE_CLONE
#
# The image holds no settings and no secrets. Mount the settings at /etc/geventpush/geventpush.toml,
# and pass the variables that they name.

FROM python:3.15-slim AS build
WORKDIR /source
COPY setup.py pyproject.toml README.md requirements.txt ./
COPY geventpush geventpush
RUN python -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --constraint requirements.txt '.[mysql,postgresql]'

FROM python:3.15-slim
# Sending allocates and frees small blocks by the million, which jemalloc does faster than glibc.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends libjemalloc2 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-log-init geventpush
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH LD_PRELOAD=libjemalloc.so.2 GEVENTPUSH_CONFIG=/etc/geventpush/geventpush.toml
USER 10001
EXPOSE 8088
HEALTHCHECK CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8088, timeout=5); c.request('GET', '/livez'); assert c.getresponse().status == 200"]
ENTRYPOINT ["geventpush"]
CMD ["--pool", "16"]
