# From the checkout: docker build -f docker/Dockerfile --target cpu -t headrace .
# BASE is any Debian or Ubuntu image whose python3 is 3.14 and can make a venv.
ARG BASE=python:3.14.8-slim-trixie

# Apart from the source, so that a change of code installs no library again.
FROM ${BASE} AS libraries
ARG UID=1000
ARG EXTRAS=video
ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:$PATH \
    UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1 UV_CONSTRAINT=/src/constraints.txt \
    PYTHONUNBUFFERED=1
# MuJoCo renders through OSMesa where there is no display. A new volume takes its folder's owner.
RUN apt-get update \
 && apt-get install -y --no-install-recommends libosmesa6 \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --create-home --non-unique --uid "$UID" headrace \
 && install -d -o headrace /work /work/runs /tmp/ray
COPY pyproject.toml constraints.txt /src/
RUN python3 -m venv /opt/venv \
 && pip install --no-cache-dir --constraint /src/constraints.txt uv \
 && uv pip install --requirements /src/pyproject.toml --extra "cluster${EXTRAS:+,$EXTRAS}"
WORKDIR /work
ENTRYPOINT ["headrace"]
CMD ["--help"]

FROM libraries AS cpu
COPY . /src
RUN uv pip install --no-deps /src
USER headrace

FROM cpu AS test
RUN test "$(id -u)" != 0 && test ! -e /src/.git && test ! -e /src/.venv \
 && headrace doctor \
 && headrace train --env inverted_pendulum --steps 20k --eval-episodes 2 --out runs/test \
 && MUJOCO_GL=osmesa python -c "import mujoco as m; m.Renderer(m.MjSpec().compile()).render()"

# CUDA's libraries come as wheels, so the host needs only NVIDIA's driver and container toolkit.
FROM libraries AS cuda
RUN uv pip install --requirements /src/pyproject.toml --extra cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY . /src
RUN uv pip install --no-deps /src
USER headrace

# What a build with no --target gets.
FROM cpu
