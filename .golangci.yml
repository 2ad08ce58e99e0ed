version: "2"
run:
  build-tags: [full]
linters:
  enable: [bodyclose, depguard, errorlint, gocritic, ineffassign, lll, misspell, nilerr, nolintlint, unconvert, unparam, usestdlibvars]
  exclusions:
    rules:
      # A test's SQL and expected output read best on one line.
      - {path: _test\.go, linters: [lll]}
  settings:
    gocritic:
      disabled-checks: [appendAssign]
    lll:
      line-length: 120
    # docs/architecture.md describes the packages.
    depguard:
      rules:
        mysql:
          files: ["!**/internal/binlog/**", "!**/internal/testbed/**", "!$test"]
          deny: [{pkg: github.com/go-mysql-org, desc: MySQL belongs in internal/binlog}]
        binlog:
          files: ["!**/internal/binlog/**", "!**/internal/capture/mysql/**", "!**/internal/testbed/**", "!**/tools/**", "!$test"]
          list-mode: lax
          allow: [cdcd/internal/binlog/schema$, cdcd/internal/binlog/value$]
          deny: [{pkg: cdcd/internal/binlog, desc: only capture/mysql talks to the source}]
        postgres:
          files: ["!**/internal/sink/pg/**", "!**/internal/testbed/**", "!**/tools/**", "!$test"]
          deny: [{pkg: github.com/jackc, desc: PostgreSQL's driver belongs in internal/sink/pg}]
        kafka:
          files: ["!**/internal/buffer/**", "!**/internal/testbed/**", "!**/tools/**", "!$test"]
          deny: [{pkg: github.com/segmentio, desc: Kafka belongs in internal/buffer}]
        shipped:
          files: ["!**/internal/testbed/**", "!**/tools/**", "!$test"]
          deny:
            - {pkg: github.com/twmb, desc: the embedded broker is for tests and the demo}
            - {pkg: cdcd/internal/testbed, desc: test servers are no part of the binary}
        config:
          files: ["**/internal/config/**"]
          deny: [{pkg: cdcd/, desc: config stands alone}]
        zipper:
          files: ["**/internal/change/**", "**/internal/chain/**", "!$test"]
          list-mode: strict
          allow: [bytes$, cmp$, crypto/sha256$, embed$, encoding/binary$, encoding/json$, errors$, fmt$, hash/maphash$,
                  io/fs$, iter$, maps$, regexp$, slices$, strings$, text/template$, time$, cdcd/internal/change$, cdcd/internal/chain]
        planning:
          files: ["**/internal/capture/cascade/**", "**/internal/capture/projection/**", "**/internal/capture/schedule/**", "!$test"]
          list-mode: strict
          allow: [crypto/sha256$, encoding/json$, fmt$, maps$, slices$, strings$, cdcd/internal/binlog/schema$,
                  cdcd/internal/binlog/value$, cdcd/internal/capture/projection$, cdcd/internal/chain, cdcd/internal/change$,
                  cdcd/internal/config$]
        capture:
          files: ["**/internal/capture/**", "**/internal/binlog/**"]
          deny:
            - {pkg: cdcd/internal/sink, desc: capture needs no PostgreSQL}
            - {pkg: cdcd/internal/buffer, desc: capture does not know where batches go}
        apply:
          files: ["**/internal/sink/**", "**/internal/buffer/**"]
          deny:
            - {pkg: cdcd/internal/binlog, desc: apply needs no MySQL}
            - {pkg: cdcd/internal/capture, desc: apply needs no MySQL}
        output:
          files: ["**/cmd/**", "**/internal/monitor/**"]
          deny: [{pkg: cdcd/internal/sink, desc: output goes through ops and status}]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
