# One image for the orchestrator, the workers and the example server. Build it from the repository's top.
# The base has to be Debian or Ubuntu, with Python 3.11 or later and its venv module.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
COPY . /source
# Wheels in compose/wheels make the build offline: it installs those, and nothing from the source or an index.
RUN set -e; \
    python3 -m venv /opt/retinue; \
    pip="/opt/retinue/bin/pip --no-cache-dir --disable-pip-version-check"; \
    if ls /source/compose/wheels/*.whl >/dev/null 2>&1; then \
        $pip install --no-index --find-links /source/compose/wheels retinue; \
        touch /opt/retinue/built-offline; \
    else \
        $pip install /source; \
    fi; \
    $pip uninstall --yes setuptools pip

FROM ${BASE_IMAGE}
COPY --from=build /opt/retinue /opt/retinue
# Worktrees need git, and search_files needs ripgrep. A new volume takes its owner from the folder that it covers.
RUN set -e; \
    if command -v git && command -v rg; then :; \
    elif [ -e /opt/retinue/built-offline ]; then \
        echo "warning: the base image lacks git or ripgrep, and an offline build can't add them"; \
    else \
        apt-get update; \
        apt-get install --yes --no-install-recommends git ripgrep; \
        rm -rf /var/lib/apt/lists/*; \
    fi; \
    ln -s /opt/retinue/bin/retinue /usr/local/bin/; \
    useradd --uid 10001 --user-group --create-home retinue; \
    install -d -o retinue -g retinue /workspace /workspace/repo; \
    install -d -o retinue -g retinue -m 700 /var/lib/retinue /run/secrets/retinue
COPY compose/folder_server.py /opt/retinue/folder_server.py
RUN chmod a+r /opt/retinue/folder_server.py
ENV RETINUE_HOME=/var/lib/retinue
USER 10001:10001
WORKDIR /workspace/repo
ENTRYPOINT ["retinue"]
