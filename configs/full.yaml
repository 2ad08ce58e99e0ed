# Every key that cdcd knows. Only source, sink, timezone and tables are required.
# ${NAME} in a value comes from the environment. docs/configuration.md has the details.

# Several pipelines can share one PostgreSQL database under different names.
name: default

source:
  # ssl-mode is DISABLED, PREFERRED (the default), REQUIRED, VERIFY_CA or VERIFY_IDENTITY.
  # The other options are ssl-ca, ssl-cert and ssl-key.
  url: mysql://cdcd@db:3306?ssl-mode=VERIFY_IDENTITY&ssl-ca=/etc/cdcd/ca.pem
  password: ${CDCD_SOURCE_PASSWORD}
  # password_file: /run/secrets/mysql
  allow_binlog_filters: false     # true accepts binlog-do-db and binlog-ignore-db; see docs/requirements.md
  read_rate: 50MB/s               # the most that loads, re-reads and verify take together; no limit by default

# For several servers, "sources:" takes the place of "source:". See shards.yaml, which also has from and skip.

sink:
  # Any libpq URL. The PG* variables and ~/.pgpass fill in what it leaves out.
  url: postgres://cdcd@dw/warehouse?sslmode=verify-full
  password: ${CDCD_SINK_PASSWORD}

# Where midnight is. It cannot change once there is history.
timezone: Asia/Shanghai

tables:
  # A pattern also picks up tables that are created later. It skips views.
  - name: app.*
    exclude: ["*_token"]          # holds for every table that the pattern matches

  # A named entry overrides a pattern's other options.
  - name: app.users
    into: dws.user_his            # default: app.users_his
    key: [user_num]               # default: the primary key, else a NOT NULL unique key
    exclude: [password_hash]      # reaches neither PostgreSQL, Kafka nor a log
    reveal: [page_token]          # stored although a pattern excludes it
    ignore: [last_seen_at]        # stored, but a change to these alone opens no version
    where: region = 'Hebei'       # in PostgreSQL's dialect; a row that leaves the slice closes its chain
    history: {grain: hour}        # any key of the history block, for this table

  # A table may be listed again for another target: here, its change log.
  - name: app.users
    into: dws.user_log
    mode: append                  # history (the default), current or append
    exclude: [password_hash]

history:
  grain: day                      # month, day, hour or minute
  interval: half-open             # [from, to), or closed: [from, to]
  open_end: 9999-12-31
  first_day: 1900-01-01           # where the first load's versions begin; default: the day of the load
  backfill: false                 # true begins at the oldest binlog that the source still has
  keep: 400d                      # drops months of versions that ended longer ago; default: keep all
  recent: 90d                     # the window of the _recent view
  columns:
    valid_from: start_date
    valid_to: end_date
    is_current: is_current
    version_id: user_sk           # a surrogate key, which exists only when named
    shard: shard                  # in a merged history, the table that a row came from

# The replay buffer. Without this block, no broker is needed.
kafka:
  brokers: [kafka-1:9093, kafka-2:9093]
  topic: cdcd                     # default: cdcd-<name>
  partitions: 1                   # used when cdcd creates the topic
  tls: {ca: /etc/cdcd/ca.pem}     # or true for the system's authorities; cert and key for a client certificate
  sasl:
    mechanism: scram-sha-512      # plain, scram-sha-256 or scram-sha-512
    user: cdcd
    password: ${CDCD_KAFKA_PASSWORD}

# Metrics, health checks and the status page. Nothing listens without this.
http:
  listen: 127.0.0.1:9187

log:
  format: text                    # or json
  level: info                     # info, warn or error
