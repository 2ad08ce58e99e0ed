# The demo, the tests and the benchmark start private servers on loopback, in .servers.
VERSION ?= 0.2.0
E2E = go test -count=1 -parallel 3 -timeout 20m
CONCURRENT = ^Test(CrashesOfEverything|FrozenLeader|BacklogOf|TransactionLarger|Kafka|SecondCapture|Load|AddedTable|Rewind|StatusWait|TheStream|Verify|Counters|StoppedTables)
SLOW = ^Test(CrashesOfEverything|FrozenLeader|BacklogOfLarge|TransactionLargerThan|KafkaRebalance|SecondCapture|LoadUnder|RewindAndReplay|RewindRefuses|TheStreamContradicts)

.PHONY: build demo test test-race test-mariadb test-full test-all fuzz lint kafka bench dist clean

build:
	CGO_ENABLED=0 go build -o bin/cdcd ./cmd/cdcd

# SOURCE=mysql://… follows your own server; TIMEZONE=… says where its midnight is. HOLD=1 keeps the demo's servers up.
demo: export CDCD_DEMO_SOURCE = $(value SOURCE)
demo:
	@go build -o bin/demo ./tools/demo
	@exec bin/demo -timezone '$(TIMEZONE)' $(if $(HOLD),-hold)

# The slow end-to-end tests of concurrent work are left to test-race, which runs them on the same servers.
test:
	$(E2E) -short -skip '$(SLOW)' ./...

# Under the race detector the whole suite takes too long, so this has the tests in which goroutines share most.
test-race:
	$(E2E) -race ./internal/...
	CDCD_TEST_BUILD=-race $(E2E) ./e2e -run '$(CONCURRENT)'

test-mariadb:
	CDCD_TEST_MYSQL=mariadb CDCD_TEST_POSTGRES=15 $(E2E) ./e2e ./internal/binlog ./internal/sink

# What needs more than the two databases: Apache Kafka, Chromium, PgBouncer, Percona Toolkit, the packages.
test-full:
	$(E2E) -tags full -run '^TestFull' ./e2e

test-all:
	CDCD_TEST_MYSQL=8.4       CDCD_TEST_POSTGRES=18 $(E2E) ./...
	CDCD_TEST_MYSQL=8.4-stock CDCD_TEST_POSTGRES=15 $(E2E) ./e2e ./internal/binlog ./internal/sink
	CDCD_TEST_MYSQL=8.0       CDCD_TEST_POSTGRES=18 $(E2E) ./e2e ./internal/binlog
	CDCD_TEST_MYSQL=9.6       CDCD_TEST_POSTGRES=18 $(E2E) ./e2e ./internal/binlog
	CDCD_TEST_MYSQL=5.7       CDCD_TEST_POSTGRES=15 $(E2E) ./e2e ./internal/binlog
	CDCD_TEST_MYSQL=mariadb   CDCD_TEST_POSTGRES=18 $(E2E) ./e2e ./internal/binlog

FUZZTIME ?= 30s
fuzz:
	for target in binlog:Event binlog:Position binlog/rowimage:RowImage binlog/jsondoc:Document buffer:Record files:File; do \
		go test -run '^$$' -fuzz "^Fuzz$${target#*:}$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 2s "./internal/$${target%:*}" || exit 1; \
	done

LINTER = .servers/golangci-lint-2.12.2/bin/golangci-lint
$(LINTER):
	if command -v micromamba >/dev/null; then micromamba create -yq -p $(CURDIR)/$(@D:/bin=) -c conda-forge golangci-lint=2.12.2; \
	else GOBIN=$(CURDIR)/$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2; fi

lint: $(LINTER)
	go vet -tags full ./...
	$(LINTER) run

kafka:
	@go build -o bin/kafka ./tools/kafka
	@exec bin/kafka

# SUITES and ROWS choose what to run; see docs/speed.md.
bench:
	@go build -o bin/bench ./tools/bench
	@exec bin/bench $(if $(ROWS),-rows $(ROWS)) $(SUITES)

dist:
	packaging/dist.sh $(VERSION)

clean:
	rm -rf bin dist .servers
