ARG PYTHON_IMAGE=python:3.14.8-slim-trixie

FROM ${PYTHON_IMAGE} AS build
WORKDIR /source
RUN python -m venv /opt/voxseal
# Dependencies first: their layer outlives changes to the code.
ARG REQUIREMENTS=requirements.txt
COPY ${REQUIREMENTS} requirements.txt
RUN /opt/voxseal/bin/pip install --no-cache-dir --no-deps --only-binary :all: --requirement requirements.txt
COPY pyproject.toml README.md LICENSE ./
COPY alembic alembic
COPY models_store models_store
COPY app app
RUN /opt/voxseal/bin/pip install --no-cache-dir --no-deps . && /opt/voxseal/bin/pip check

FROM ${PYTHON_IMAGE}
RUN useradd --uid 10001 --no-create-home voxseal && install -d -o voxseal -m 700 /data
COPY --from=build /opt/voxseal /opt/voxseal
ENV PATH=/opt/voxseal/bin:$PATH VOXSEAL_DATA_DIR=/data
# By number, so that Kubernetes can tell that it is not root.
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["voxseal"]
CMD ["serve", "--host", "0.0.0.0"]
