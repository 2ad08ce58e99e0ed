package pg

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"cdcd/internal/chain/quote"
	"cdcd/internal/change"
)

// Tx is a transaction. To save round trips, statements whose results do not matter wait in a queue, and travel
// in one message with the next that is run. An error in one of them is then that statement's error.
type Tx struct {
	conn   *Conn
	queued []string
	// unsettled is set while the queue holds more than bookkeeping.
	unsettled bool
	// beginning is set while the queue holds the transaction's BEGIN and settings.
	beginning bool
	// scratched holds the scratch tables that it has used.
	scratched map[string]bool
}

// Isolation is a transaction's isolation level.
type Isolation string

// The levels that cdcd uses.
const (
	ReadCommitted  Isolation = "READ COMMITTED"
	RepeatableRead Isolation = "REPEATABLE READ"
)

const usualLockTimeout = "SET LOCAL lock_timeout = '5s'"

// commonSettings make every statement mean the same whatever the database's defaults, and keep a
// transaction from blocking others for long.
const commonSettings = `SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0;
	SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL IntervalStyle = 'postgres';
	SET LOCAL extra_float_digits = 1; SET LOCAL bytea_output = 'hex'; SET LOCAL standard_conforming_strings = on;
	SET LOCAL quote_all_identifiers = off; SET LOCAL array_nulls = on; SET LOCAL transform_null_equals = off;
	SET LOCAL exit_on_error = off; SET LOCAL jit = off; SET LOCAL default_statistics_target = 10;
	SET LOCAL work_mem = '64MB'; SET LOCAL maintenance_work_mem = '256MB'; SET LOCAL client_min_messages = error;
	SET LOCAL row_security = off; ` + usualLockTimeout

// The search paths of a transaction, and of Autocommit.
const (
	systemPath      = "SET LOCAL search_path = pg_catalog"
	systemPathFirst = `SELECT pg_catalog.set_config('search_path',
		pg_catalog.rtrim(pg_catalog.textcat('pg_catalog, ', pg_catalog.current_setting('search_path')), ', '), true)`
)

func (tx *Tx) settings() string {
	if tx.conn.version >= 17 {
		return "SET LOCAL transaction_timeout = 0; " + commonSettings
	}
	return commonSettings
}

func (tx *Tx) begin(isolation Isolation) {
	tx.Defer("BEGIN ISOLATION LEVEL "+string(isolation), tx.settings(), systemPath)
	tx.beginning = true
}

// standsAlone reports whether the next round trip is outside any transaction that begin has given its settings.
func (tx *Tx) standsAlone() bool { return !tx.beginning && tx.conn.idle() }

// Queue adds statements to the queue.
func (tx *Tx) Queue(statements ...string) {
	tx.queued = append(tx.queued, statements...)
	tx.unsettled = tx.unsettled || len(statements) > 0
}

// Defer queues bookkeeping: settings, and writes to cdcd's catalog. Nothing that a user does to a history can
// make those fail, so Settle lets them wait.
func (tx *Tx) Defer(statements ...string) { tx.queued = append(tx.queued, statements...) }

// Settle sends the queue unless it holds only bookkeeping, so that no later statement gets its errors.
func (tx *Tx) Settle(ctx context.Context) error {
	if !tx.unsettled {
		return nil
	}
	return tx.Run(ctx)
}

// message empties the queue into one message with some more statements.
func (tx *Tx) message(statements ...string) string {
	statements = append(tx.queued, statements...)
	if len(statements) > 0 && tx.standsAlone() { // the server runs one message as one transaction
		isolation := "SET TRANSACTION ISOLATION LEVEL " + string(ReadCommitted)
		statements = append([]string{isolation, tx.settings(), systemPathFirst}, statements...)
	}
	tx.dropQueue()
	return strings.Join(statements, ";\n")
}

func (tx *Tx) dropQueue() {
	tx.queued, tx.unsettled, tx.beginning = nil, false, false
}

// Result is what a statement returned.
type Result struct {
	// Affected counts the rows that it changed or selected.
	Affected int64
	// Rows holds values as text, and NULL as nil.
	Rows [][][]byte
}

// Int returns a column of the first row.
func (r Result) Int(column int) int64 {
	n, _ := strconv.ParseInt(r.Text(column), 10, 64) // NULL is 0
	return n
}

// Text returns a column of the first row.
func (r Result) Text(column int) string { return string(r.Rows[0][column]) }

// Texts returns the first column of every row.
func (r Result) Texts() (texts []string) {
	for _, row := range r.Rows {
		texts = append(texts, string(row[0]))
	}
	return texts
}

// Counts returns the second column of every row, as a number, by the first.
func (r Result) Counts() map[string]int64 {
	counts := map[string]int64{}
	for _, row := range r.Rows {
		counts[string(row[0])], _ = strconv.ParseInt(string(row[1]), 10, 64) // NULL is 0
	}
	return counts
}

// Exec runs the queue and some more statements in one round trip, and returns the result of the last.
func (tx *Tx) Exec(ctx context.Context, statements ...string) (Result, error) {
	message := tx.message(statements...)
	if message == "" {
		return Result{}, nil
	}
	results, err := tx.conn.driver.PgConn().Exec(ctx, message).ReadAll()
	if err != nil || len(results) == 0 {
		return Result{}, err
	}
	last := results[len(results)-1]
	return Result{Affected: last.CommandTag.RowsAffected(), Rows: last.Rows}, nil
}

// Run is Exec without the result.
func (tx *Tx) Run(ctx context.Context, statements ...string) error {
	_, err := tx.Exec(ctx, statements...)
	return err
}

// Exists is Exec for a last statement that returns a row or none.
func (tx *Tx) Exists(ctx context.Context, statements ...string) (bool, error) {
	result, err := tx.Exec(ctx, statements...)
	return result.Affected > 0, err
}

// Query runs a statement with parameters, and scans each row into a struct by position.
func Query[T any](ctx context.Context, tx *Tx, sql string, args ...any) ([]T, error) {
	if tx.standsAlone() {
		return queryAlone[T](ctx, tx, sql, args...)
	}
	if err := tx.Run(ctx); err != nil {
		return nil, err
	}
	rows, _ := tx.conn.driver.Query(ctx, sql, args...) // the rows carry the error
	return pgx.CollectRows(rows, pgx.RowToStructByPos[T])
}

// queryAlone wraps a query in a transaction, since one with parameters cannot share a message with its settings.
func queryAlone[T any](ctx context.Context, tx *Tx, sql string, args ...any) (found []T, err error) {
	err = tx.Run(ctx, "BEGIN")
	if err == nil {
		found, err = Query[T](ctx, tx, sql, args...)
	}
	if err != nil {
		_ = tx.Rollback(ctx) // it fails only if the connection is lost, which the next statement finds
		return nil, err
	}
	return found, tx.Commit(ctx)
}

// Try runs statements that the server may refuse without spoiling the transaction. Err is any other error.
func (tx *Tx) Try(ctx context.Context, statements ...string) (refusal *Error, err error) {
	if err := tx.Run(ctx, "SAVEPOINT try"); err != nil {
		return nil, err
	}
	err = tx.Run(ctx, append(statements, "RELEASE try")...)
	refusal = ServerError(err)
	if refusal == nil {
		return nil, err
	}
	return refusal, tx.Run(ctx, "ROLLBACK TO try", "RELEASE try")
}

// Decode has the server spell a row field as text.
func (tx *Tx) Decode(ctx context.Context, kind change.Type, field []byte) (string, error) {
	if err := tx.Run(ctx); err != nil {
		return "", err
	}
	sql, values := "SELECT $1::"+string(kind)+"::text", [][]byte{change.Value(field)}
	result := tx.conn.driver.PgConn().ExecParams(ctx, sql, values, nil, []int16{pgx.BinaryFormatCode}, nil).Read()
	if result.Err != nil {
		return "", result.Err
	}
	return string(result.Rows[0][0]), nil
}

// Commit sends the queue, and commits.
func (tx *Tx) Commit(ctx context.Context) error {
	tx.emptyAllScratch()
	return tx.Run(ctx, "COMMIT")
}

// Rollback drops the queue, and rolls back.
func (tx *Tx) Rollback(ctx context.Context) error {
	tx.dropQueue()
	if tx.conn.idle() {
		return nil
	}
	return tx.Run(ctx, "ROLLBACK")
}

// RollbackTo drops the queue, undoes all since a savepoint that has been sent, and releases that.
func (tx *Tx) RollbackTo(ctx context.Context, savepoint string) error {
	tx.dropQueue()
	return tx.Run(ctx, "ROLLBACK TO "+savepoint, "RELEASE "+savepoint)
}

// Restart rolls back and begins again, in one message, so that a pooler cannot give the connection away in between.
func (tx *Tx) Restart(isolation Isolation) {
	tx.queued, tx.unsettled, tx.scratched = []string{"ROLLBACK"}, false, nil
	tx.begin(isolation)
}

// Plan says how statements are to find their rows.
type Plan int

const (
	// Freely leaves it to the planner.
	Freely Plan = iota
	// ByIndex makes the cost go with the batch, and not with the table.
	ByIndex
	// InKeyOrder is for two whole tables. They mostly lie in that order, and hashing one is much slower.
	InKeyOrder
)

// SetPlan steers the planner for the statements that follow.
func (tx *Tx) SetPlan(plan Plan) {
	tx.Defer(fmt.Sprintf("SET LOCAL enable_seqscan = %[1]t; SET LOCAL enable_bitmapscan = %[1]t; "+
		"SET LOCAL enable_mergejoin = %[1]t; SET LOCAL enable_hashjoin = %[2]t; SET LOCAL enable_hashagg = %[3]t",
		plan != ByIndex, plan == Freely, plan != InKeyOrder))
	if plan == InKeyOrder {
		tx.Defer("SET LOCAL random_page_cost = 1.1")
	}
}

// SetZone makes the statements that follow read and write times in a zone.
func (tx *Tx) SetZone(zone string) { tx.Defer("SET LOCAL TimeZone = " + quote.Text(zone)) }

// AllowWaiting lets the statements that follow wait for locks as long as it takes.
func (tx *Tx) AllowWaiting() { tx.Defer("SET LOCAL lock_timeout = 0") }

// WaitAtMost lets the statements that follow wait only so long for a lock.
func (tx *Tx) WaitAtMost(timeout time.Duration) {
	tx.Defer(fmt.Sprint("SET LOCAL lock_timeout = ", timeout.Milliseconds()))
}

// ObeyPolicies has the statements that follow see what row security shows the user. A policy's functions may rely
// on the user's search path, so they get it back.
func (tx *Tx) ObeyPolicies() {
	tx.Defer("SET LOCAL row_security = on; SET LOCAL search_path TO DEFAULT")
}

// Version is the server's major version.
func (tx *Tx) Version() int { return tx.conn.version }
