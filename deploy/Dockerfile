# From the project's root: docker build --file deploy/Dockerfile --tag surgegate .
FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml setup.cfg README.md deploy/constraints.txt ./
COPY app app
COPY scripts scripts
COPY workers workers
RUN python -m venv /opt/surgegate && /opt/surgegate/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.13-slim
COPY --from=build /opt/surgegate /opt/surgegate
ENV PATH=/opt/surgegate/bin:$PATH SURGEGATE_BIND=0.0.0.0:8000
USER 65534:65534
EXPOSE 8000
ENTRYPOINT ["surgegate"]
CMD ["web"]
