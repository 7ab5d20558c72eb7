# Any glibc image with Python 3.11 or later and its venv module. NVIDIA's libraries do not load on musl.
ARG BASE=docker.io/library/python:3.13-slim

FROM ${BASE} AS build
RUN python3 -m venv /opt/cosched
WORKDIR /src
COPY . .
# For a private index or a folder of wheels. These stay in this stage.
ARG PIP_INDEX_URL
ARG PIP_FIND_LINKS
ARG PIP_NO_INDEX
# py-rattler only downloads the sandbox's control plane, which has no place in a pod.
RUN /opt/cosched/bin/pip install --no-cache-dir --constraint constraints.txt ".[node]" \
    && /opt/cosched/bin/pip uninstall --yes py-rattler pip

FROM ${BASE}
LABEL org.opencontainers.image.title="cosched" \
      org.opencontainers.image.description="A Kubernetes scheduler for batch and AI work"
COPY --from=build /opt/cosched /opt/cosched
# The root is read-only: pip has compiled everything, and only /tmp is written.
ENV PATH=/opt/cosched/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    HOME=/tmp \
    PYTHONDONTWRITEBYTECODE=1 \
    PYTHONUNBUFFERED=1
# Each TLS read allocates 256 KiB and shrinks that to the bytes that came. glibc's thread cache would hand the
# small remainder to some long-lived object, so the next read would need a new hole, and the heap would grow.
ENV GLIBC_TUNABLES=glibc.malloc.tcache_count=0
USER 65532:65532
CMD ["cosched-agent"]
