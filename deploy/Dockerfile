# From the project's root: docker build -f deploy/Dockerfile -t aedstream .
FROM python:3.12-slim-bookworm

RUN apt-get update \
    && apt-get install -y --no-install-recommends libportaudio2 libasound2-plugins \
    && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml README.md /source/
COPY aedstream /source/aedstream
RUN pip install --no-cache-dir /source \
    && useradd --system --groups audio aedstream \
    && install -d -o aedstream /var/lib/aedstream

USER aedstream
ENV NUMBA_CACHE_DIR=/var/lib/aedstream/kernels XDG_CACHE_HOME=/var/lib/aedstream/cache
ENV XDG_STATE_HOME=/var/lib
VOLUME /var/lib/aedstream
ENTRYPOINT ["aedstream"]
CMD ["listen", "--config", "/etc/aedstream/aedstream.toml"]
