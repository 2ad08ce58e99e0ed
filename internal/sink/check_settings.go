package sink

import (
	"context"
	"fmt"
	"math/bits"

	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/sink/pg"
)

// These checks depend on which tables there are, so only cdcd check makes them.

// locksPerTable is what one table may lock in a batch that begins a month: its history, partitions and stage, with
// their indexes, TOAST tables and types.
const locksPerTable = 12

// CheckLocks returns the reason why one transaction could not write so many tables, if there is one. Merged ones
// have some more shards between them, of which a retry locks each.
func CheckLocks(ctx context.Context, conn *pg.Conn, tables, moreShards int) error {
	// The server has one pool of locks, whose size is the product of these two.
	settings, err := conn.Autocommit().Exec(ctx, `SELECT current_setting('max_locks_per_transaction'),
		current_setting('max_connections')::int + current_setting('max_prepared_transactions')::int`)
	if err != nil {
		return fmt.Errorf("sink: %w", err)
	}
	each, sessions, needed := settings.Int(0), settings.Int(1), int64(tables*locksPerTable+moreShards)
	if needed <= each*sessions {
		return nil
	}
	enough := 1 << bits.Len64(uint64(needed/sessions))
	return fmt.Errorf("sink: a batch for %d tables may take %d locks, and max_locks_per_transaction = %d gives the "+
		"server %d in all; run ALTER SYSTEM SET max_locks_per_transaction = %d and restart PostgreSQL, its standbys first",
		tables+moreShards, needed, each, each*sessions, enough)
}

// CheckConnections returns the reason why the server could not serve so many sources with so many lanes each, if there
// is one.
func CheckConnections(ctx context.Context, conn *pg.Conn, sources, lanes int) error {
	// Each source has one for its lease or its goal, and each lane one, and a second in a backlog.
	const spare = 10
	needed := int64(sources*(1+2*lanes) + spare)
	setting, err := conn.Autocommit().Exec(ctx, "SELECT current_setting('max_connections')")
	switch {
	case err != nil:
		return fmt.Errorf("sink: %w", err)
	case needed <= setting.Int(0):
		return nil
	}
	return fmt.Errorf("sink: %d sources may take %d connections, and max_connections is %d; "+
		"run ALTER SYSTEM SET max_connections = %d and restart PostgreSQL, its standbys first",
		sources, needed, setting.Int(0), needed+100)
}

// publicationsSQL lists the publications that give out some histories' rows under the names of their partitions, which
// are in the schema cdcd. It goes by names, so that it finds those that will cover a history once it is created.
const publicationsSQL = `
	WITH history AS (SELECT name[1] AS schema, name[2] AS "table" FROM unnest($1::text[]) quoted, parse_ident(quoted) name)
	SELECT quote_ident(pubname), min(format('%I.%I', schema, "table"))
	FROM pg_publication p, history
	WHERE NOT pubviaroot AND (puballtables
		OR EXISTS (SELECT FROM pg_publication_namespace JOIN pg_namespace n ON n.oid = pnnspid
			WHERE pnpubid = p.oid AND nspname IN (schema, 'cdcd'))
		OR EXISTS (SELECT FROM pg_publication_rel JOIN pg_class c ON c.oid = prrelid
			JOIN pg_namespace n ON n.oid = relnamespace
			WHERE prpubid = p.oid AND nspname = schema AND relname = "table"))
	GROUP BY 1
	ORDER BY 1`

// CheckPublications returns advice on each publication whose subscribers a new monthly partition would break.
func CheckPublications(ctx context.Context, conn *pg.Conn, tables []change.Options) (advice []error, err error) {
	if conn.Version() < oldestVersion {
		return nil, nil
	}
	var partitioned []string
	for _, options := range tables {
		if options.Mode != change.ModeCurrent {
			partitioned = append(partitioned, chain.TableName(options))
		}
	}
	found, err := pg.Query[struct{ Name, History string }](ctx, conn.Autocommit(), publicationsSQL, partitioned)
	if err != nil {
		return nil, fmt.Errorf("sink: %w", err)
	}
	for _, publication := range found {
		advice = append(advice, fmt.Errorf("sink: the publication %s gives out %s by its partitions, so each new month "+
			"would stop its subscribers; run ALTER PUBLICATION %[1]s SET (publish_via_partition_root = true)",
			publication.Name, publication.History))
	}
	return advice, nil
}
