FROM python:3.11-slim

# PyPI's torch includes CUDA. To leave it out, pass PyTorch's index of CPU builds here.
ARG PIP_EXTRA_INDEX_URL
WORKDIR /build
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN pip install --no-cache-dir --constraint constraints.txt . \
    && useradd --create-home --uid 1000 tuneloop \
    && install --directory --owner tuneloop --mode 700 /data /models /weights

USER tuneloop
WORKDIR /data
ENV TUNELOOP_HOME=/data TUNELOOP_HOST=0.0.0.0 HF_HOME=/models
VOLUME ["/data", "/models"]
EXPOSE 8400
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8400/healthz', timeout=5)"]
ENTRYPOINT ["tuneloop"]
CMD ["serve"]
