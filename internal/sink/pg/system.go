package pg

import (
	"context"
	"fmt"
	"time"

	"cdcd/internal/chain/quote"
	"cdcd/internal/poll"
)

// What PostgreSQL's own catalog says.

// ColumnNames returns a table's columns, in the order in which PostgreSQL has them.
func ColumnNames(ctx context.Context, tx *Tx, table string) ([]string, error) {
	names, err := tx.Exec(ctx, fmt.Sprintf(`SELECT attname FROM pg_attribute
		WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum`, quote.Text(table)))
	return names.Texts(), err
}

// Relation is a table or a view.
type Relation struct {
	// Name is quoted, and has its schema.
	Name    string
	Columns []string
}

// FindRelation looks a relation up by the name that SQL would use. It returns nil if there is none.
func FindRelation(ctx context.Context, tx *Tx, name string) (*Relation, error) {
	found, err := Query[Relation](ctx, tx, `
		SELECT format('%I.%I', nspname, relname), array_agg(attname::text ORDER BY attnum)
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_attribute ON attrelid = c.oid
		WHERE c.oid = to_regclass($1) AND attnum > 0 AND NOT attisdropped GROUP BY 1`, name)
	if len(found) == 0 {
		return nil, err
	}
	return &found[0], nil
}

// HasPublications reports whether the database publishes anything for logical replication.
func HasPublications(ctx context.Context, tx *Tx) (bool, error) {
	return tx.Exists(ctx, "SELECT FROM pg_publication LIMIT 1")
}

// PublishesNewTables reports whether a publication would cover any logged table that cdcd makes in its own schema.
// A subscriber halts at the first row of a table that it does not have.
func PublishesNewTables(ctx context.Context, tx *Tx) (bool, error) {
	return tx.Exists(ctx, `SELECT FROM pg_publication WHERE puballtables
		UNION ALL SELECT FROM pg_publication_namespace WHERE pnnspid = 'cdcd'::regnamespace`)
}

// Exists reports whether there is a relation of some name.
func Exists(ctx context.Context, tx *Tx, name string) (bool, error) {
	return tx.Exists(ctx, "SELECT WHERE to_regclass("+quote.Text(name)+") IS NOT NULL")
}

// openSnapshotsSQL lists the other transactions that have a snapshot. It leaves out vacuum, which has no user, and
// those that wait for this transaction, since such a daemon starts afresh after it.
const openSnapshotsSQL = `
	SELECT virtualtransaction FROM pg_locks JOIN pg_stat_activity USING (pid)
	WHERE locktype = 'virtualxid' AND granted AND datname = current_database() AND backend_xmin IS NOT NULL
		AND usesysid IS NOT NULL AND pid <> pg_backend_pid() AND pg_backend_pid() <> ALL (pg_blocking_pids(pid))`

// AwaitSnapshots waits a while for the snapshots that are open now, and reports whether they have ended.
func AwaitSnapshots(ctx context.Context, tx *Tx, timeout time.Duration) (ended bool, err error) {
	const pause = 20 * time.Millisecond
	deadline, among := time.Now().Add(timeout), ""
	err = poll.Until(ctx, pause, pause, func() (bool, error) {
		open, err := tx.Exec(ctx, "SELECT pg_stat_clear_snapshot()", openSnapshotsSQL+among)
		among = " AND virtualtransaction IN (" + quote.Texts(open.Texts()) + ")"
		ended = err == nil && open.Affected == 0
		return ended || time.Now().After(deadline), err
	})
	return ended, err
}

// LockForWritingIfExists returns the statement that takes the lock which writing to a table would.
func LockForWritingIfExists(table string) string {
	return "DO " + quote.Text(fmt.Sprintf(
		"BEGIN IF to_regclass(%s) IS NOT NULL THEN LOCK ONLY %s IN ROW EXCLUSIVE MODE; END IF; END",
		quote.Text(table), table))
}
