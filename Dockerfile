# Two targets: `service` for the API and the scheduler, and `worker`, which adds torch.
FROM python:3.11-slim AS service
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/source/constraints.txt CHARTLENS_HOME=/var/lib/chartlens
COPY pyproject.toml constraints.txt README.md /source/
COPY migrations /source/migrations
COPY policies /source/policies
COPY service /source/service
COPY workers /source/workers
RUN pip install /source \
    && useradd --uid 10001 --home-dir /var/lib/chartlens chartlens \
    && install -d -o chartlens -m 700 /var/lib/chartlens/keys /var/lib/chartlens/checkpoints
USER 10001
ENTRYPOINT ["chartlens"]

FROM service AS worker
USER root
RUN pip install "/source[worker]"
USER 10001
