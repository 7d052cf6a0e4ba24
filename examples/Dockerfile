# An image with Torch and the extensions of requirements.txt. The store lives in a cache mount, so
# when a layer has to be made again, only what changed is compiled; and it is in no image.
#
# Put torchkiln's wheel and your requirements.txt beside this file, then:
#   docker build --build-arg ARCH='8.0;9.0' .
FROM python:3.12-slim-bookworm AS torch
RUN --mount=type=cache,target=/root/.cache/pip pip install torch==2.11.0 numpy

FROM torch AS build
RUN apt-get update && apt-get install -y --no-install-recommends g++ git
RUN --mount=type=cache,target=/root/.cache/pip --mount=type=bind,target=/context \
    pip install /context/torchkiln-*.whl 'cuda-toolkit[nvcc,cccl,crt,nvvm]==13.0.*'
COPY requirements.txt .
# No GPU is visible during a build, so the architectures have to be named.
ARG ARCH=9.0
RUN --mount=type=cache,target=/root/.cache/torchkiln \
    torchkiln build -r requirements.txt --arch "$ARCH" -o /wheels

FROM torch
COPY requirements.txt .
RUN --mount=type=bind,from=build,source=/wheels,target=/wheels \
    pip install --no-cache-dir /wheels/*.whl && pip install --no-cache-dir -r requirements.txt
