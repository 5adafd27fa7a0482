# One image serves the API and the workers. PyTorch's wheel brings its own CUDA libraries.
FROM python:3.14-slim

# What the wheels link to and the base image lacks: rasterio needs libexpat1, and torch libquadmath0.
# .ci/libraries.py checks the list.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libexpat1 libquadmath0 \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /src
COPY constraints.txt ./
# PyTorch is gigabytes, so it gets a layer that a change to the code leaves alone.
# TORCH_BUILD names another of PyTorch's builds, such as cu126 or cpu, in place of the default for CUDA 13.
ARG TORCH_BUILD=
RUN pip install --no-cache-dir -c constraints.txt \
    ${TORCH_BUILD:+--extra-index-url https://download.pytorch.org/whl/$TORCH_BUILD} \
    "$(grep '^torch==' constraints.txt)${TORCH_BUILD:++$TORCH_BUILD}"
COPY pyproject.toml README.md ./
COPY model model
COPY service service
COPY weights weights
RUN pip install --no-cache-dir -c constraints.txt .

RUN useradd --uid 10001 --create-home raincast && install -d -o raincast /archive
USER 10001
WORKDIR /home/raincast
EXPOSE 8000
CMD ["raincast", "serve", "--no-worker", "--host", "0.0.0.0"]
