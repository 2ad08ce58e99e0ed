# The zipper table as Hive warehouses keep it: a version includes both its first and its last day.
source:
  url: ${CDCD_SOURCE_URL}
sink:
  url: ${CDCD_SINK_URL}
timezone: Asia/Shanghai
tables:
  - app.user
history:
  grain: day
  interval: closed
  columns: {valid_from: t_start_date, valid_to: t_end_date}
