# A subscriber history by month: a version runs up to, but not including, its end date.
source:
  url: ${CDCD_SOURCE_URL}
sink:
  url: ${CDCD_SINK_URL}
timezone: Asia/Shanghai
tables:
  - app.subscriber
history:
  grain: month
  interval: half-open
  open_end: 2999-01-01
