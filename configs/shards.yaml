# Sharded tables on two servers. docs/shards.md has the details.

sources:
  east: {url: mysql://cdcd@db1:3306, password: "${CDCD_SOURCE_PASSWORD}"}
  west: {url: mysql://cdcd@db2:3306, password: "${CDCD_SOURCE_PASSWORD}", read_rate: 50MB/s}

sink:
  url: postgres://cdcd@dw/warehouse

timezone: Asia/Shanghai

tables:
  # Many tables and one target make a merged history, which has a column "shard".
  - name: shop_*.orders_*
    into: dw.orders_his
    skip: [shop_99.*, west/shop_07.orders_3]

  # One merged history for each name of a table.
  - name: shop_*.pay*
    into: "dw.{table}_his"

  # A history for each table of one server.
  - name: crm.*
    from: [east]
    into: "ods.{database}_{table}_his"
