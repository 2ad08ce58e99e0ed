// Package e2e tests the built binary against real servers, as its users meet it.
//
// CDCD_TEST_MYSQL and CDCD_TEST_POSTGRES choose the servers, as testbed names them.
package e2e

import (
	"flag"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"cdcd/internal/testbed"
)

var (
	binary    string
	warehouse *testbed.Postgres
	// broker is the embedded Kafka, which can be told to misbehave.
	broker *kfake.Cluster
	// sources holds the idle MySQL servers. A test has one to itself, since it sets the clock.
	sources = make(chan *testbed.MySQL, 64)
	// sample says what kind they are.
	sample testbed.MySQL

	cleanupMu sync.Mutex
	cleanups  []func()
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return v
}

func atExit(f func()) {
	cleanupMu.Lock()
	defer cleanupMu.Unlock()
	cleanups = append(cleanups, f)
}

func TestMain(m *testing.M) {
	flag.Parse()
	os.Exit(func() int {
		defer func() {
			for _, f := range cleanups {
				f()
			}
		}()
		dir := must(os.MkdirTemp("", "cdcd-e2e-"))
		atExit(func() { _ = os.RemoveAll(dir) })
		binary = must(testbed.Build(dir, strings.Fields(os.Getenv("CDCD_TEST_BUILD"))...))
		warehouse = must(testbed.StartPostgres(os.Getenv("CDCD_TEST_POSTGRES"), "fsync=off", "max_connections=200", "max_locks_per_transaction=256"))
		atExit(warehouse.Remove)
		broker = must(kfake.NewCluster(kfake.NumBrokers(1)))
		atExit(broker.Close)
		first := must(startSource())
		atExit(first.Remove)
		sample.Family, sample.Stock = first.Family, first.Stock
		sources <- first
		fmt.Printf("source %s (stock settings: %t), sink %s\n", first.Family, first.Stock, warehouse.Program.Path)
		return m.Run()
	}())
}

func startSource(flags ...string) (*testbed.MySQL, error) {
	return startKind(os.Getenv("CDCD_TEST_MYSQL"), flags...)
}

func startKind(kind string, flags ...string) (*testbed.MySQL, error) {
	return testbed.StartMySQL(kind, append([]string{"--sync-binlog=0", "--innodb-flush-log-at-trx-commit=2", "--performance-schema=OFF",
		"--loose-innodb-redo-log-capacity=64M"}, flags...)...)
}

// sharedSource lends a server that the test must leave as it found it, but for its databases.
func sharedSource(t *testing.T) (m *testbed.MySQL) {
	select {
	case m = <-sources:
	default:
		var err error
		m, err = startSource()
		require.NoError(t, err)
		atExit(m.Remove)
	}
	t.Cleanup(func() {
		if !t.Failed() {
			sources <- m
		}
	})
	return m
}

// ownSource starts a server that the test may ruin.
func ownSource(t *testing.T, flags ...string) *testbed.MySQL {
	m, err := startSource(flags...)
	require.NoError(t, err)
	t.Cleanup(m.Remove)
	return m
}

func ownWarehouse(t *testing.T, settings ...string) *testbed.Postgres {
	p, err := testbed.StartPostgres(os.Getenv("CDCD_TEST_POSTGRES"), append(settings, "fsync=off")...)
	require.NoError(t, err)
	t.Cleanup(p.Remove)
	return p
}
