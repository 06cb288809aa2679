# saccade, Prometheus and Grafana, on this machine's loopback. See deploy/container/README.md.
name: saccade

services:
  saccade:
    image: saccade:cpu
    build:
      context: ../..
      target: cpu
    pull_policy: build
    ports: ["127.0.0.1:8000:8000"]
    environment:
      # Taken from your shell or .env. With neither, `docker compose logs saccade` shows a new token.
      SACCADE_TOKEN: ${SACCADE_TOKEN:-}
      SACCADE_PUBLIC: ${SACCADE_PUBLIC:-false}
      SACCADE_PUBLIC_METRICS: "true" # Prometheus has no token.
    volumes:
      - ${MODELS:-./models}:/models:ro
      - /tmp # on disk: a tmpfs would count against the memory limit
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 35s # longer than --drain-timeout-s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # Anyone who reaches it may look, and there is no account with a default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/saccade.json
    volumes:
      - ./grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
    restart: unless-stopped

volumes:
  prometheus:
