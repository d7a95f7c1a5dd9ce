# The server. Its first start downloads and builds the recogniser in /data, so keep that in a volume.
FROM python:3.12-slim
COPY pyproject.toml README.md /source/
COPY src /source/src
RUN pip install --no-cache-dir '/source[serve]' && rm -r /source \
    && useradd --create-home firstword && install -d -o firstword /data
USER firstword
ENV HF_HOME=/data/huggingface NUMBA_CACHE_DIR=/data/numba
VOLUME /data
EXPOSE 2700
HEALTHCHECK --start-period=30m CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:2700/health')"]
ENTRYPOINT ["firstword", "serve", "--host", "0.0.0.0"]
