FROM python:3.11-slim AS build
RUN python -m venv /opt/fitline
# With every extra. Dask makes the one image also the scheduler and the workers of a cluster.
COPY requirements/cluster.txt /source/requirements.txt
RUN /opt/fitline/bin/pip install --no-cache-dir -r /source/requirements.txt
COPY pyproject.toml README.md /source/
COPY migrations /source/migrations
COPY service /source/service
RUN /opt/fitline/bin/pip install --no-cache-dir --no-deps /source

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home fitline && install -d -o fitline -g fitline -m 700 /data
COPY --from=build /opt/fitline /opt/fitline
ENV PATH=/opt/fitline/bin:$PATH FITLINE_DATA_DIR=/data
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health/ready', timeout=5)"]
CMD ["fitline", "serve", "--host", "0.0.0.0", "--port", "8000"]
