# docker build --target cpu -t fewshot .     or     docker build --target cuda -t fewshot:cuda .

FROM python:3.11-slim-bookworm AS base
ENV PATH=/opt/fewshot/bin:$PATH \
    FEWSHOT_CACHE_DIR=/var/cache/fewshot \
    FEWSHOT_DATA_DIR=/data \
    FEWSHOT_HOST=0.0.0.0 \
    FEWSHOT_LOG_FORMAT=json
RUN useradd --uid 10001 fewshot && install -d -o fewshot /data /var/cache/fewshot
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import os, urllib.request as r; r.urlopen(f'http://127.0.0.1:{os.environ.get(\"FEWSHOT_PORT\", 8000)}/readyz', timeout=10)"]
ENTRYPOINT ["fewshot"]
CMD ["serve"]

# CUDA and cuDNN come as wheels with the [gpu] extra, so the host needs only its driver.
FROM base AS cuda
ENV FEWSHOT_DEVICE=cuda NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN --mount=target=/source /source/deploy/install.sh gpu /opt/fewshot
USER 10001

FROM base AS cpu
RUN --mount=target=/source /source/deploy/install.sh cpu /opt/fewshot
USER 10001
