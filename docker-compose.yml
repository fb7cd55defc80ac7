# PostgreSQL, two replicas and nginx. docs/deployment.md has the steps.
name: voxseal

x-confined: &confined
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 100s  # requests in flight get 90

x-replica: &replica
  <<: *confined
  build: .
  command: [serve, --host, 0.0.0.0, --workers, "2"]
  env_file:
    - {path: .env, required: false}  # any further settings
  environment:
    VOXSEAL_DATABASE_URL: postgresql://voxseal@postgres/voxseal
    PGPASSWORD: ${POSTGRES_PASSWORD:?make one with `openssl rand -hex 32` and put it in .env}
    VOXSEAL_ADMIN_KEY: ${VOXSEAL_ADMIN_KEY:?make one with `openssl rand -hex 32` and put it in .env}
    VOXSEAL_ENCRYPTION_KEY: ${VOXSEAL_ENCRYPTION_KEY:?make one with `openssl rand -hex 32` and put it in .env}
    VOXSEAL_TRUSTED_PROXIES: 172.29.87.10
    VOXSEAL_METRICS_PORT: "9100"
  depends_on:
    postgres: {condition: service_healthy}

services:
  postgres:
    image: postgres:18.6-trixie
    restart: unless-stopped
    command: [postgres, -c, log_error_verbosity=terse]  # the details of an error quote rows
    environment:
      POSTGRES_USER: voxseal
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?make one with `openssl rand -hex 32` and put it in .env}
    volumes:
      - database:/var/lib/postgresql  # the image keeps PGDATA in 18/docker under it
    healthcheck:
      # Over TCP, which the server that first sets up the database does not listen on.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, voxseal]
      interval: 5s
      start_period: 60s

  voxseal-1:
    <<: *replica
    networks:
      default: {ipv4_address: 172.29.87.11}

  voxseal-2:
    <<: *replica
    networks:
      default: {ipv4_address: 172.29.87.12}

  nginx:
    <<: *confined
    image: nginx:1.31.6-alpine
    user: nginx
    ports:
      - 127.0.0.1:8080:8080  # plain HTTP: add TLS before you open it to others
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/nginx.conf:ro
    networks:
      default: {ipv4_address: 172.29.87.10}
    depends_on:
      voxseal-1: {condition: service_healthy}
      voxseal-2: {condition: service_healthy}

networks:
  default:
    # Fixed addresses: the replicas trust nginx's alone, and nginx finds a replica that was made anew.
    ipam:
      config:
        - {subnet: 172.29.87.0/24, ip_range: 172.29.87.128/25, gateway: 172.29.87.1}

volumes:
  database:
