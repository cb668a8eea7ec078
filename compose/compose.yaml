# An orchestrator, three workers and one MCP server. See docs/clusters.md.
name: retinue

x-container: &container
  image: ${RETINUE_IMAGE:-retinue:local}
  pull_policy: never
  init: true
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-health: &health
  interval: 5s
  timeout: 10s
  retries: 3
  start_period: 90s

services:
  orchestrator:
    <<: *container
    build:
      context: ..
      dockerfile: compose/Dockerfile
      args: [BASE_IMAGE]
    # The token and the join secret are made at the first start. Workers mount only the secret's volume.
    command: >-
      serve --config /etc/retinue/config.yaml --host 0.0.0.0 --workers 0
      --listen tcp://0.0.0.0:7411 --secret-file /run/secrets/retinue/join-secret
    env_file:
      - {path: .env, required: false}
    environment:
      # With no model, it is empty and the config's script plays.
      RETINUE_PROVIDER: ${RETINUE_PROVIDER:-${RETINUE_MODEL:+auto}}
    ports: ["127.0.0.1:${RETINUE_PORT:-7410}:7410"]
    networks: [bus, tools]
    volumes:
      - ./config.yaml:/etc/retinue/config.yaml:ro
      - journal:/var/lib/retinue
      - join:/run/secrets/retinue
      - workspace:/workspace
    tmpfs: ["/tmp:exec,mode=1777"]
    depends_on:
      folder: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, python3, -I, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1', 7410); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]

  worker:
    <<: *container
    command: >-
      worker --connect tcp://orchestrator:7411 --secret-file /run/secrets/retinue/join-secret
      --workspace /workspace --status-file /tmp/status
    deploy:
      replicas: ${RETINUE_WORKERS:-3}
    networks: [bus]
    volumes:
      - join:/run/secrets/retinue:ro
      - workspace:/workspace
    # Tasks' temporary folders and caches. It takes memory only as it fills, and a restart empties it.
    tmpfs: ["/tmp:exec,mode=1777,size=4g"]
    # Workers can start first. This is for the way down, where they drain while the orchestrator is still there.
    depends_on: [orchestrator]
    stop_grace_period: 3m
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "find /tmp/status -mmin -0.5 | xargs -r cat | grep -qx joined"]

  folder:
    <<: *container
    entrypoint: [/opt/retinue/bin/python, -I, /opt/retinue/folder_server.py]
    networks: [tools]
    volumes: ["workspace:/workspace:ro"]
    healthcheck:
      <<: *health
      test: [CMD, python3, -I, -c, "import socket; socket.create_connection(('127.0.0.1', 8000))"]

networks:
  bus:
  # Workers are not on it, so every call to a server passes the orchestrator's check.
  tools:
    internal: true

volumes:
  journal:
  join:
  workspace:
