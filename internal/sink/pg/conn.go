// Package pg talks to PostgreSQL: connections, transactions, locks and the classes of its errors.
//
// Nothing here relies on outliving a transaction, be it a setting, a lock or a prepared statement, so it works
// through a pooler in transaction mode. The one exception, in stayConnected, is not made through a pooler.
package pg

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"cdcd/internal/change"
	"cdcd/internal/config"
)

// Conn is a connection to the warehouse. It has one transaction at a time, and is not for concurrent use.
type Conn struct {
	driver   *pgx.Conn
	endpoint config.Endpoint
	version  int
	scratch  scratchTables
}

// Connect opens a connection, which the watchdog closes if it stalls.
func Connect(ctx context.Context, endpoint config.Endpoint) (*Conn, error) {
	options, err := pgx.ParseConfig(endpoint.URL)
	if err != nil {
		// The library's message begins by quoting the URL, which may hold a password.
		const endOfURL = "`: "
		message := err.Error()
		return nil, config.Errorf("sink.url: %s", message[strings.LastIndex(message, endOfURL)+len(endOfURL):])
	}
	options.Password = cmp.Or(endpoint.Password, options.Password)
	options.ConnectTimeout = cmp.Or(options.ConnectTimeout, 10*time.Second)
	options.DefaultQueryExecMode = pgx.QueryExecModeExec
	options.StatementCacheCapacity, options.DescriptionCacheCapacity = 0, 0 // that mode uses neither
	options.RuntimeParams["client_encoding"] = "UTF8"
	// The watchdog finds the session by this name, so each gets its own.
	application := cmp.Or(options.RuntimeParams["application_name"], "cdcd")
	options.RuntimeParams["application_name"] = fmt.Sprintf("%.50s %.8s", application, rand.Text())
	options.DialFunc = dialWatched(&options.Config)
	driver, err := pgx.ConnectConfig(ctx, options)
	if err != nil {
		return nil, explainConnect(err)
	}
	c := &Conn{driver: driver, endpoint: endpoint}
	release := c.Release()
	major := strings.TrimSuffix(release, strings.TrimLeft(release, "0123456789"))
	c.version, _ = strconv.Atoi(major) // 0 is refused as too old
	if err := c.stayConnected(ctx); err != nil {
		c.Close()
		return nil, fmt.Errorf("sink: %w", err)
	}
	return c, nil
}

// stayConnected lifts idle_session_timeout, which strikes between transactions. A pooler lends its sessions to others
// and replaces those that time out, so they are left alone. It shows by giving out a process id of its own.
func (c *Conn) stayConnected(ctx context.Context) error {
	if c.version < 14 {
		return nil
	}
	return c.Autocommit().Run(ctx, fmt.Sprintf(
		"SELECT set_config('idle_session_timeout', '0', false) WHERE pg_backend_pid() = %d", c.driver.PgConn().PID()))
}

func explainConnect(err error) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case Is(err, InvalidAuthorization):
		return change.Refuse("sink: %w; check the user and password in the sink block, and the server's pg_hba.conf",
			ServerError(err))
	case Is(err, UndefinedDatabase):
		return change.Refuse("sink: %w; create it with CREATE DATABASE, owned by the sink's user", ServerError(err))
	case untrusted || strings.Contains(err.Error(), "x509:"):
		return change.Refuse("sink: %w; check sslmode and sslrootcert in sink.url", err)
	}
	return fmt.Errorf("sink: %w", err)
}

// ConnectAgain opens another connection to the same database.
func (c *Conn) ConnectAgain(ctx context.Context) (*Conn, error) { return Connect(ctx, c.endpoint) }

// Close disconnects, which rolls back anything unfinished.
func (c *Conn) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = c.driver.Close(ctx)
}

// Version is the server's major version.
func (c *Conn) Version() int { return c.version }

// Release is the server's version in full.
func (c *Conn) Release() string { return c.driver.PgConn().ParameterStatus("server_version") }

// User is the role that has connected.
func (c *Conn) User() string { return c.driver.Config().User }

// Begin starts a transaction, with its first statement.
func (c *Conn) Begin(isolation Isolation) *Tx {
	tx := &Tx{conn: c}
	tx.begin(isolation)
	return tx
}

// Autocommit returns a Tx in which each round trip is a transaction of its own, at READ COMMITTED. It has the
// settings of any other, except that the user's search path follows pg_catalog, so that it can look up a user's names.
// While the connection is in a transaction, its statements are simply part of that.
func (c *Conn) Autocommit() *Tx { return &Tx{conn: c} }

// idle reports whether the connection is between transactions.
func (c *Conn) idle() bool { return c.driver.PgConn().TxStatus() == 'I' }
