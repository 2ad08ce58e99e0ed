package sink

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"cdcd/internal/chain"
	"cdcd/internal/chain/quote"
	"cdcd/internal/change"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

const oldestVersion = 15

// Install checks the database, and creates or upgrades the catalog.
func Install(ctx context.Context, conn *pg.Conn) error {
	problems, err := CheckDatabase(ctx, conn)
	if err != nil || problems != nil {
		return errors.Join(append(problems, err)...)
	}
	return catalog.Install(ctx, conn)
}

// CheckDatabase returns every reason why the database cannot take a history, each with its fix.
func CheckDatabase(ctx context.Context, conn *pg.Conn) (problems []error, err error) {
	rows, err := pg.Query[struct {
		User, Database, Encoding   string
		MayCreate, MayUseTemporary bool
		Standby, ReadOnly          bool
	}](ctx, conn.Autocommit(), `
		SELECT quote_ident(current_user), quote_ident(current_database()), current_setting('server_encoding'),
			has_database_privilege(current_database(), 'CREATE'), has_database_privilege(current_database(), 'TEMPORARY'),
			pg_is_in_recovery(), current_setting('transaction_read_only')::bool`)
	if err != nil {
		return nil, fmt.Errorf("sink: %w", err)
	}
	facts := rows[0]
	if facts.Standby { // not a refusal: a failover may be under way
		return nil, errors.New("sink: the server is a read-only standby; point sink.url at the primary")
	}
	// A session could override this, but it is how people freeze a database, and managed services guard a full disk.
	if facts.ReadOnly {
		return nil, fmt.Errorf("sink: default_transaction_read_only is on; if that is not meant for cdcd, "+
			"run ALTER ROLE %s IN DATABASE %s SET default_transaction_read_only = off", facts.User, facts.Database)
	}
	refuse := func(format string, args ...any) { problems = append(problems, change.Refuse(format, args...)) }
	if conn.Version() < oldestVersion {
		refuse("sink: PostgreSQL %d is too old; cdcd needs %d or later", conn.Version(), oldestVersion)
	}
	if facts.Encoding != "UTF8" {
		refuse("sink: the database's encoding is %s; "+
			"use one made with CREATE DATABASE … OWNER %s ENCODING 'UTF8' TEMPLATE template0", facts.Encoding, facts.User)
	}
	if !facts.MayCreate {
		refuse("sink: %s may not create schemas; run ALTER DATABASE %s OWNER TO %[1]s", facts.User, facts.Database)
	}
	if !facts.MayUseTemporary {
		refuse("sink: %s may not create temporary tables; run GRANT TEMPORARY ON DATABASE %s TO %[1]s",
			facts.User, facts.Database)
	}
	_, err = catalog.StoredFormat(ctx, conn.Autocommit())
	switch {
	case errors.As(err, new(change.Refusal)):
		return append(problems, err), nil
	case err != nil:
		return nil, err
	}
	return problems, nil
}

// CheckTarget returns the reason why a pipeline could not create a table, if there is one.
func CheckTarget(ctx context.Context, conn *pg.Conn, pipeline catalog.Pipeline, options change.Options) error {
	table, schema := chain.TableName(options), chain.SchemaName(options)
	found, err := pg.Query[struct{ Exists, Barred bool }](ctx, conn.Autocommit(),
		"SELECT to_regclass($1) IS NOT NULL, coalesce(NOT has_schema_privilege(to_regnamespace($2), 'CREATE'), false)",
		table, schema)
	if pg.Is(err, pg.InsufficientPrivilege) || err == nil && found[0].Barred {
		return fmt.Errorf("%s.%s: the sink's user may not create it; run GRANT USAGE, CREATE ON SCHEMA %s TO %s",
			options.Schema, options.Table, schema, quote.Name(conn.User()))
	}
	if err != nil || !found[0].Exists {
		return err
	}
	owned, err := pipeline.Owns(ctx, conn.Autocommit(), table)
	if err != nil || owned {
		return err
	}
	return fmt.Errorf("%s.%s already exists%s", options.Schema, options.Table, notOwned)
}

// CheckSlice returns the reason why a schema's where option would stop its table, if there is one.
func CheckSlice(ctx context.Context, conn *pg.Conn, schema *change.Schema) error {
	if schema.Options.Where == "" {
		return nil
	}
	tx := conn.Begin(pg.ReadCommitted)
	problem, err := sliceProblem(ctx, tx, schema, chain.TemporaryProbe)
	err = errors.Join(err, tx.Rollback(ctx))
	if problem != "" {
		return errors.New(problem)
	}
	return err
}

// sliceProblem says why a schema's where option is no condition on the row alone. It is empty if it is one.
func sliceProblem(ctx context.Context, tx *pg.Tx, schema *change.Schema, probe string) (string, error) {
	if schema.Options.Where == "" {
		return "", nil
	}
	refusal, err := tx.Try(ctx, chain.ProbeSlice(schema, probe))
	if refusal == nil {
		return "", err
	}
	return `"where:" must be a PostgreSQL condition on the row's stored columns alone: ` + refusal.Message, err
}

// NewShard is one that its history does not have yet.
type NewShard struct {
	Name   string
	Schema *change.Schema
}

// CheckShards returns the reason why each of some shards would stop, for those that would. A history that does not
// exist yet is taken to begin with the kind of shard that most are.
func CheckShards(
	ctx context.Context, conn *pg.Conn, key catalog.HistoryKey, shards []NewShard,
) (misfits []error, err error) {
	var history chain.History
	if catalog.Readable(ctx, conn.Autocommit()) == nil {
		stored, err := key.Newer(ctx, conn.Autocommit(), -1)
		if err != nil {
			return nil, err
		}
		if stored != nil {
			history = stored.Layout
		}
	}
	if history.Schema == nil {
		var schemas []*change.Schema
		for _, shard := range shards {
			schemas = append(schemas, shard.Schema)
		}
		if history, err = chain.NewMerged(0, schemas[slices.Index(chain.Usual(schemas), true)], 0); err != nil {
			return nil, err
		}
	}
	for _, shard := range shards {
		fitting, err := chain.Fit(history, nil, shard.Schema, history.LiveFrom, nil)
		if err != nil {
			misfits = append(misfits, fmt.Errorf(`%s: %w; list it under "skip:", or make it like the other shards`,
				shard.Name, err))
		} else {
			history = fitting.History
		}
	}
	return misfits, nil
}
