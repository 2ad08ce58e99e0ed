package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/config"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// Chain is the versions of one key, oldest first.
type Chain struct {
	// Columns names the values of each version. The first two are its bounds.
	Columns []string
	// Versions holds values as text, and NULL as nil.
	Versions [][]*string
}

// showLockTimeout outlasts the brief locks of a daemon's own DDL.
const showLockTimeout = time.Second

// ReadChain reads the versions of the key whose columns hold the given values, as far as the role's grants and row
// security allow. In a merged history, those are all the shards' unless one is named.
func ReadChain(
	ctx context.Context, conn *pg.Conn, branch catalog.Branch, name change.FeedID, shard string, key []string,
) (*Chain, error) {
	tx := conn.Begin(pg.ReadCommitted)
	history, err := branch.HistoryOf(name).Outline(ctx, tx)
	name = change.HistoryOf(name)
	if err != nil {
		return nil, err
	}
	if err := checkVersioned(name, history); err != nil {
		return nil, err
	}
	schema := history.Schema
	var keyColumns []string
	for _, i := range history.OwnKey() {
		keyColumns = append(keyColumns, schema.Columns[i].Name)
	}
	keyNames := strings.Join(keyColumns, " ")
	if len(key) != len(keyColumns) {
		return nil, config.Errorf("the key of %s has %d columns (%s), and %d values were given",
			name, len(keyColumns), keyNames, len(key))
	}

	if shard != "" {
		key = append(slices.Clip(key), shard)
	}
	terms := chain.NewTerms(*history, tx.Version())
	if err := checkGrants(ctx, tx, terms); err != nil {
		return nil, err
	}
	tx.SetZone(schema.Options.Zone)
	tx.WaitAtMost(showLockTimeout)
	tx.ObeyPolicies()
	found, err := tx.Exec(ctx, chain.Checks{Terms: terms}.Chain(key))
	if pg.Is(err, pg.LockNotAvailable) {
		tx.Restart(pg.ReadCommitted)
		return nil, explainLock(ctx, tx, name, terms.Table)
	}
	if pg.Is(err, pg.DataException) {
		return nil, config.Errorf("the key of %s is (%s): %s", name, keyNames, pg.ServerError(err).Message)
	}
	if err != nil {
		return nil, err
	}
	c := &Chain{Columns: []string{schema.Options.Names.ValidFrom, schema.Options.Names.ValidTo}}
	for _, column := range history.Columns {
		c.Columns = append(c.Columns, column.Name)
	}
	for _, row := range found.Rows {
		version := make([]*string, len(row))
		for i, value := range row {
			if value != nil {
				version[i] = new(string(value))
			}
		}
		c.Versions = append(c.Versions, version)
	}
	return c, tx.Commit(ctx)
}

// grantsSQL finds a table without to_regclass, which fails for a role that may not use its schema.
const grantsSQL = `
	SELECT quote_ident(current_user), quote_ident(nspname), format('%I.%I', nspname, relname),
		has_schema_privilege(n.oid, 'USAGE'),
		(SELECT bool_and(has_column_privilege(c.oid, attnum, 'SELECT')) IS NOT FALSE FROM pg_attribute
			WHERE attrelid = c.oid AND attname = ANY ($2::text[]))
	FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
	WHERE nspname = (parse_ident($1))[1] AND relname = (parse_ident($1))[2]`

// checkGrants names those that the role lacks in order to read a chain.
func checkGrants(ctx context.Context, tx *pg.Tx, terms *chain.Terms) error {
	names := terms.History.Schema.Options.Names
	columns := []string{names.ValidFrom, names.ValidTo}
	for _, column := range terms.History.Columns {
		columns = append(columns, column.Name)
	}
	rows, err := pg.Query[struct {
		User, Schema, Table string
		MayUse, MaySelect   bool
	}](ctx, tx, grantsSQL, terms.Table, columns)
	if len(rows) == 0 {
		return err
	}
	facts := rows[0]
	var grants []string
	if !facts.MayUse {
		grants = append(grants, fmt.Sprintf("GRANT USAGE ON SCHEMA %s TO %s", facts.Schema, facts.User))
	}
	if !facts.MaySelect {
		grants = append(grants, fmt.Sprintf("GRANT SELECT ON %s TO %s", facts.Table, facts.User))
	}
	if grants == nil {
		return nil
	}
	return change.Refuse("sink: %s may not read %s; run %s", facts.User, facts.Table, strings.Join(grants, "; "))
}

// lockersSQL lists the sessions that keep readers from a table, its partitions or their indexes.
const lockersSQL = `
	SELECT DISTINCT format('session %s of %s', pid, usename)
	FROM pg_locks JOIN pg_stat_activity USING (pid) LEFT JOIN pg_index ON indexrelid = relation
	LEFT JOIN pg_inherits ON inhrelid = coalesce(indrelid, relation)
	WHERE mode = 'AccessExclusiveLock' AND datname = current_database()
		AND coalesce(inhparent, indrelid, relation) = to_regclass($1)`

func explainLock(ctx context.Context, tx *pg.Tx, name change.FeedID, table string) error {
	// The lock is the cause, whether or not its holder can still be found.
	lockers, _ := pg.Query[struct{ Session string }](ctx, tx, lockersSQL, table)
	holder := "another session"
	if len(lockers) > 0 {
		holder = lockers[0].Session
	}
	return fmt.Errorf("%s is locked by %s; try again when its transaction has ended", name, holder)
}
