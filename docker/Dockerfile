ARG BASE_IMAGE=debian:12-slim
FROM ${BASE_IMAGE}

COPY docker/install-packages docker/packages.txt /opt/build/
RUN sh /opt/build/install-packages python3-venv $(cat /opt/build/packages.txt) \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb

# These come before Airflow, since without BuildKit each step takes longer the larger the image is.
RUN useradd --create-home stack && install -d -o stack -g stack /stack
# The local runtime sets the same variables: see src/services/settings.py.
ENV PATH=/opt/venv/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    LANG=C.UTF-8 \
    PYTHONPATH=/opt/src \
    STACK_CONFIG=/opt/config \
    STACK_DATA=/stack \
    STACK_BIND=0.0.0.0 \
    STACK_AIRFLOW2_PYTHON=/opt/venv/bin/python
WORKDIR /stack
ENTRYPOINT ["python", "-m", "services.launch"]

ARG INDEX_URL
ARG EXTRA_INDEX_URL
# Airflow 2's image differs in this alone.
ARG LOCK=docker/requirements.txt
# Any docker/*.pem is trusted for this step, for networks that inspect TLS. A build secret would
# need BuildKit, which not every engine has.
COPY ${LOCK} docker/*.pem /opt/build/
RUN cp /etc/ssl/certs/ca-certificates.crt /tmp/trusted.pem \
    && find /opt/build -name '*.pem' -exec cat {} + >>/tmp/trusted.pem \
    && export SSL_CERT_FILE=/tmp/trusted.pem PIP_CERT=/tmp/trusted.pem \
    && set -- ${INDEX_URL:+--index-url "$INDEX_URL"} \
              ${EXTRA_INDEX_URL:+--extra-index-url "$EXTRA_INDEX_URL"} \
    && python3 -m venv /tmp/uv \
    && /tmp/uv/bin/pip install --no-cache-dir "$@" "$(grep '^uv==' /opt/build/requirements.txt)" \
    && /tmp/uv/bin/uv venv --no-cache --python /usr/bin/python3 /opt/venv \
    && /tmp/uv/bin/uv pip sync --no-cache --compile-bytecode --python /opt/venv "$@" \
         /opt/build/requirements.txt \
    && rm -rf /tmp/uv /tmp/trusted.pem

COPY --chown=stack:stack docker /opt/config
COPY --chown=stack:stack src/services /opt/src/services
USER stack
