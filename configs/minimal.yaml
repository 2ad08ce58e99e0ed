source:
  url: mysql://cdcd@db:3306
  password: ${CDCD_SOURCE_PASSWORD}
sink:
  url: postgres://cdcd@dw/warehouse
timezone: Asia/Shanghai
tables:
  - app.*
