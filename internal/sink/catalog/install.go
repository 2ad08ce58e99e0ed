package catalog

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"

	"cdcd/internal/change"
	"cdcd/internal/sink/pg"
)

// Format is the version of everything that cdcd stores in PostgreSQL.
const Format = 2

var (
	//go:embed catalog.sql
	catalogSQL string
	//go:embed views.sql
	viewsSQL string
)

// StoredFormat returns the format of the catalog, or 0 if there is none. It refuses one that this release cannot read.
func StoredFormat(ctx context.Context, tx *pg.Tx) (int, error) {
	var stored pg.Result
	exists, err := tx.Exists(ctx, "SELECT FROM pg_catalog.pg_tables WHERE schemaname = 'cdcd' AND tablename = 'format'")
	if exists {
		stored, err = tx.Exec(ctx, "SELECT version FROM cdcd.format")
	}
	switch {
	case pg.Is(err, pg.InsufficientPrivilege):
		return 0, change.Refuse("sink: %w; connect as the user that owns the schema cdcd", err)
	case err != nil:
		return 0, fmt.Errorf("sink: %w", err)
	case stored.Affected == 0:
		return 0, nil
	case stored.Int(0) > Format:
		return 0, tooNew(stored.Int(0))
	}
	return int(stored.Int(0)), nil
}

func tooNew(format int64) error {
	return change.Refuse("sink: the state in this database has format %d, and this release reads up to %d; "+
		"run the newer release of cdcd that wrote it", format, Format)
}

// Install creates or upgrades the catalog, in one transaction.
func Install(ctx context.Context, conn *pg.Conn) error {
	tx := conn.Begin(pg.ReadCommitted)
	tx.Queue(pg.InstallLock.Take())
	format, err := StoredFormat(ctx, tx)
	if err != nil {
		return err
	}
	switch format {
	case 0:
		tx.Queue(catalogSQL, viewsSQL)
	case 1:
		if err := upgradeFormat1(ctx, tx); err != nil {
			return fmt.Errorf("sink: %w", err)
		}
	}
	err = tx.Commit(ctx)
	switch {
	case format == 0 && pg.Is(err, pg.DuplicateTable, pg.InsufficientPrivilege):
		return change.Refuse("sink: %w; the schema cdcd is in use by something else, so give cdcd a database of its own", err)
	case err != nil:
		return fmt.Errorf("sink: %w", err)
	}
	return nil
}

// Commands that need a pipeline which has run return these.
var (
	ErrNoHistory = errors.New("this pipeline has no history in the sink yet; start it with cdcd run")
	ErrOldFormat = errors.New(
		"the sink has the format of an earlier release; cdcd run, or cdcd apply, upgrades it when it starts")
)

// Readable checks that there is a catalog of the present format.
func Readable(ctx context.Context, tx *pg.Tx) error {
	format, err := StoredFormat(ctx, tx)
	switch {
	case err != nil:
		return err
	case format == 0:
		return ErrNoHistory
	case format < Format:
		return ErrOldFormat
	}
	return nil
}

// readerFactsSQL asks only PostgreSQL's own catalog, so that it fails for no role.
const readerFactsSQL = `
	SELECT quote_ident(current_user), coalesce(bool_or(relname = 'format'), false),
		coalesce(bool_or(relname = 'reader'), false), coalesce(bool_or(has_schema_privilege(n.oid, 'USAGE')), false),
		string_agg('cdcd.' || relname, ', ' ORDER BY relname)
			FILTER (WHERE relname <> 'format' AND NOT has_table_privilege(c.oid, 'SELECT'))
	FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
	WHERE nspname = 'cdcd' AND relname IN (
		'format', 'reader', 'lane_status', 'source_status', 'merged_status', 'feed_status', 'outline', 'tables', 'gaps')`

// admitReader is Readable for a role that need not own the catalog. It names the grants that the role lacks.
func admitReader(ctx context.Context, tx *pg.Tx) error {
	rows, err := pg.Query[struct {
		User                         string
		HasCatalog, HasViews, MayUse bool
		Ungranted                    *string
	}](ctx, tx, readerFactsSQL)
	if err != nil {
		return fmt.Errorf("sink: %w", err)
	}
	facts := rows[0]
	var grants []string
	if !facts.MayUse {
		grants = append(grants, "GRANT USAGE ON SCHEMA cdcd TO "+facts.User)
	}
	if facts.Ungranted != nil {
		grants = append(grants, fmt.Sprintf("GRANT SELECT ON %s TO %s", *facts.Ungranted, facts.User))
	}
	switch {
	case !facts.HasCatalog:
		return ErrNoHistory
	case !facts.HasViews:
		return ErrOldFormat
	case grants != nil:
		return change.Refuse("sink: %s may not read the state of the tables; run %s", facts.User, strings.Join(grants, "; "))
	}
	stored, err := tx.Exec(ctx, "SELECT max(format) FROM cdcd.reader")
	switch {
	case err != nil:
		return fmt.Errorf("sink: %w", err)
	case stored.Int(0) > Format:
		return tooNew(stored.Int(0))
	case stored.Int(0) < Format:
		return ErrOldFormat
	}
	return nil
}
