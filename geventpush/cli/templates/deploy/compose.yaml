# Runs the daemon and its Redis. The settings are in container.toml, and the secrets in .env.
#
#   docker compose up --detach --build
#   docker compose exec geventpush geventpush status
#   docker compose kill --signal HUP geventpush      # reload the settings

services:
  geventpush:
    image: geventpush
    build:
      context: ${GEVENTPUSH_SOURCE:?Set it in .env to the path or the git URL of a clone}
      dockerfile: "/opt/geventpush/Dockerfile"
    env_file: .env
    volumes:
      - ./container.toml:/etc/geventpush/geventpush.toml:ro
    ports:
      # Put a proxy with TLS in front before you open this to other hosts.
      - 127.0.0.1:8088:8088
    depends_on: [geventpush-redis]
    restart: unless-stopped
    # The daemon needs `request_timeout` plus 15 s at most to settle what is in flight.
    stop_grace_period: 40s
    mem_limit: 1g
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging:
      driver: local

  # Redis has the only copy of the queue, so it writes an append-only file and evicts nothing.
  geventpush-redis:
    image: redis:7.4-alpine
    command:
      [redis-server, --requirepass, "${REDIS_PASSWORD:?Set it in .env}", --appendonly, "yes", --save, "",
       --maxmemory, 2gb, --maxmemory-policy, noeviction]
    volumes:
      - redis:/data
    restart: unless-stopped

volumes:
  redis:
