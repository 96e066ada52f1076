# From the top of the checkout: docker build -f docker/Dockerfile -t reco .
FROM python:3.11-slim AS build
# "[neural]" adds the neural models and embeddings.
ARG EXTRAS=""
COPY . /source
RUN python -m venv /opt/reco \
    && /opt/reco/bin/pip install --no-cache-dir --constraint /source/requirements.lock "/source$EXTRAS"

FROM python:3.11-slim
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /var/lib/reco --no-create-home reco \
    && install --directory --owner reco --group reco --mode 700 /var/lib/reco /var/cache/reco /var/backups/reco
COPY --from=build /opt/reco /opt/reco
COPY docker/warm_up.py /opt/warm_up.py
# numba refuses a cache that it cannot write to, and adds to it on another kind of processor.
ENV PATH=/opt/reco/bin:$PATH RECO_HOME=/var/lib/reco NUMBA_CACHE_DIR=/var/cache/reco
USER 10001
WORKDIR /var/lib/reco
RUN python /opt/warm_up.py
EXPOSE 8000
CMD ["reco", "serve", "--host", "0.0.0.0"]
