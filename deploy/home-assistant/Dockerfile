# Debian instead of the usual Alpine base, for which numba has no wheels.
FROM python:3.12-slim-bookworm

RUN apt-get update \
    && apt-get install -y --no-install-recommends libportaudio2 libasound2-plugins \
    && rm -rf /var/lib/apt/lists/* \
    && printf 'pcm.!default { type pulse }\nctl.!default { type pulse }\n' > /etc/asound.conf
COPY aedstream-*.whl run.py /
RUN pip install --no-cache-dir /aedstream-*.whl

ENV NUMBA_CACHE_DIR=/data/kernels XDG_STATE_HOME=/data/state
CMD ["python", "/run.py"]
