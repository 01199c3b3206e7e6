# A seat: JupyterLab and the local runtime with every extra, installed. See docs/seats.md.
ARG BASE_IMAGE=debian:12-slim
FROM ${BASE_IMAGE}

COPY docker/install-packages docker/packages.txt /opt/build/
RUN sh /opt/build/install-packages procps python3-venv socat tini $(cat /opt/build/packages.txt) \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb

# Under the home folder, which a dev container hands over when it changes the user's id.
RUN useradd --create-home --shell /bin/bash learner \
    && install -d -o learner -g learner /home/learner/course /home/learner/course/workbook
USER learner
WORKDIR /home/learner/course
# Not 8888 and 8080, which a learner's own Jupyter and Airflow are likely to have.
ENV LANG=C.UTF-8 \
    SHELL=/bin/bash \
    LABKIT_JUPYTER_PORT=18888 \
    LABKIT_API_SERVER_PORT=18080
ENTRYPOINT ["tini", "--"]
CMD ["./labctl", "seat"]

ARG PIP_INDEX_URL
ARG PIP_EXTRA_INDEX_URL
COPY --chown=learner:learner . .
# Any docker/*.pem is trusted for this step, as in docker/Dockerfile.
RUN cp /etc/ssl/certs/ca-certificates.crt /tmp/trusted.pem \
    && find docker -name '*.pem' -exec cat {} + >>/tmp/trusted.pem \
    && SSL_CERT_FILE=/tmp/trusted.pem PIP_CERT=/tmp/trusted.pem ./labctl seat --install \
    && rm -rf /tmp/trusted.pem .labkit/uv ~/.cache/uv ~/.cache/pip
