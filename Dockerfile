FROM python:3.11.14-slim-bookworm AS base

FROM base AS build
RUN python -m venv /opt/subsched
WORKDIR /source
COPY requirements.txt .
RUN /opt/subsched/bin/pip install --no-cache-dir --only-binary :all: --requirement requirements.txt
COPY pyproject.toml README.md ./
COPY service service
RUN /opt/subsched/bin/pip install --no-cache-dir --no-deps .

FROM base
RUN useradd --uid 10001 --user-group --create-home subsched
COPY --from=build /opt/subsched /opt/subsched
ENV PATH=/opt/subsched/bin:$PATH \
    NUMBA_CACHE_DIR=/home/subsched/kernels \
    SUBSCHED_HTTP=0.0.0.0:8080
USER 10001:10001
# Compiles the kernels. On another kind of processor they are compiled again at start, so the cache stays writable.
RUN python -c "import subsched.engine"
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=120s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/readyz', timeout=4)"]
ENTRYPOINT ["subsched"]
CMD ["serve"]
