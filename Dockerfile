ARG BASE=python:3.11.14-slim-trixie

FROM ${BASE} AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY converters converters
COPY evaluators evaluators
COPY collector collector
# What to install: ".[entra]" adds sign-in to Azure without a key.
ARG PACKAGE=.
RUN python -m venv --without-pip /opt/spanjudge \
 && python -m pip --python /opt/spanjudge/bin/python install \
      --no-cache-dir --only-binary :all: --constraint constraints.txt "${PACKAGE}"

FROM ${BASE}
COPY --from=build /opt/spanjudge /opt/spanjudge
RUN useradd --uid 10001 --user-group --home-dir /data --no-create-home spanjudge \
 && install -d -o spanjudge -g spanjudge /data
# SQLite rewrites its file through a temporary copy, which belongs on the same volume.
ENV PATH=/opt/spanjudge/bin:${PATH} PYTHONUNBUFFERED=1 SPANJUDGE_HOST=0.0.0.0 SQLITE_TMPDIR=/data
USER 10001:10001
WORKDIR /data
EXPOSE 4317 4318 9464
ENTRYPOINT ["spanjudge"]
CMD ["serve"]
