package catalog

import (
	"context"
	"fmt"

	"cdcd/internal/chain"
	"cdcd/internal/chain/quote"
	"cdcd/internal/sink/pg"
)

// HistoryRef is the id of a history's row in cdcd.history, and gives access to what belongs to the history.
type HistoryRef int

// History is one as it is stored.
type History struct {
	// Layout has no Schema if the table does not exist.
	Layout chain.History
	// Damaged and Notice are what its last inspection found.
	Damaged bool
	Notice  string
	// Revision and Forgotten only matter in a merged one. catalog.sql describes them.
	Revision, Forgotten int64
}

func readHistories(ctx context.Context, tx *pg.Tx, keys []string) (map[HistoryKey]History, error) {
	return queryHistories(ctx, tx, "history_key = ANY ($1::text[])", keys)
}

func queryHistories(ctx context.Context, tx *pg.Tx, condition string, args ...any) (map[HistoryKey]History, error) {
	rows, err := pg.Query[struct {
		Key                 HistoryKey
		ID                  int
		Layout              []byte
		Damaged             bool
		Notice              string
		Revision, Forgotten int64
	}](ctx, tx, `SELECT history_key, id, layout, damaged, coalesce(notice, ''), revision, forgotten FROM cdcd.history
		WHERE `+condition, args...)
	if err != nil {
		return nil, err
	}
	histories := map[HistoryKey]History{}
	for _, row := range rows {
		layout, err := chain.Decode(row.ID, row.Layout)
		if err != nil {
			return nil, err
		}
		histories[row.Key] = History{layout, row.Damaged, row.Notice, row.Revision, row.Forgotten}
	}
	return histories, nil
}

// Add enters a history whose table has just been created. mergedName is empty unless it is merged.
func (h HistoryRef) Add(tx *pg.Tx, key HistoryKey, table, mergedName string) {
	tx.Queue(fmt.Sprintf(`INSERT INTO cdcd.history (id, history_key, history_table, merged_name)
		VALUES (%d, %s, %s::regclass::text, %s)
		ON CONFLICT (history_key) DO UPDATE SET id = excluded.id, history_table = excluded.history_table`,
		h, key.literal(), quote.Text(table), quote.TextOrNull(mergedName)))
}

// Save stores the history's description, as its next revision.
func (h HistoryRef) Save(tx *pg.Tx, history *chain.History) {
	tx.Defer(fmt.Sprintf(`UPDATE cdcd.history SET layout = %s, mode = %s, first_day = %s, live_from = %s, kept_from = %s,
		revision = revision + 1 WHERE id = %d`, quote.Text(history.Encode()), quote.Text(history.Mode()),
		quote.TextOrNull(history.FirstDay()), quote.TextOrNull(history.LiveFrom), quote.TextOrNull(history.KeptFrom), h))
}

// feeds is a query for the ids of those that write the history.
func (h HistoryRef) feeds() string {
	return fmt.Sprintf("SELECT t.id FROM cdcd.history h JOIN cdcd.target t USING (history_key) WHERE h.id = %d", h)
}

// SetDamaged stores what an inspection has found.
func (h HistoryRef) SetDamaged(tx *pg.Tx, damaged bool) {
	tx.Defer(fmt.Sprintf("UPDATE cdcd.history SET damaged = %t WHERE id = %d", damaged, h))
}

// SetNotice stores what the history's users should know, or with "" that there is nothing.
func (h HistoryRef) SetNotice(tx *pg.Tx, notice string) {
	tx.Defer(fmt.Sprintf("UPDATE cdcd.history SET notice = %s WHERE id = %d", quote.TextOrNull(notice), h))
}

// Owns reports whether a table is one of the pipeline's histories.
func (p Pipeline) Owns(ctx context.Context, tx *pg.Tx, table string) (bool, error) {
	format, err := StoredFormat(ctx, tx)
	if err != nil || format == 0 {
		return false, nil //nolint:nilerr // a catalog that cannot be read owns nothing, and is reported elsewhere
	}
	// The view is the same in every format.
	return tx.Exists(ctx, fmt.Sprintf(
		"SELECT FROM cdcd.tables WHERE pipeline = %s AND to_regclass(history_table) = to_regclass(%s)",
		p.literal(), quote.Text(table)))
}

// Relation is what PostgreSQL's own catalog says of one of a history's tables.
type Relation struct {
	Exists, Attached, RowSecurity bool
	// Readable is set if this account may select from it.
	Readable bool
	File     uint32
	// Unidentified is set if it has no replica identity, and the database has a publication.
	Unidentified bool
	// Lane is the one that applies the history at present, unless that is merged.
	Lane int
}

// Relations looks up tables, each of which belongs to the history with the same index.
func Relations(ctx context.Context, tx *pg.Tx, tables []string, histories []int) ([]Relation, error) {
	return pg.Query[Relation](ctx, tx, `
		SELECT c.oid IS NOT NULL, coalesce(relispartition, false), coalesce(relrowsecurity, false),
			coalesce(has_table_privilege(c.oid, 'SELECT'), false), coalesce(relfilenode, 0),
			coalesce(relreplident = 'd', false) AND EXISTS (SELECT FROM pg_publication), coalesce(lane, 0)
		FROM unnest($1::text[], $2::int[]) WITH ORDINALITY sought (relation, target, n)
		LEFT JOIN cdcd.target ON id = target
		LEFT JOIN pg_class c ON c.oid = to_regclass(relation)
		ORDER BY n`, tables, histories)
}

// Copy is a table that an import or a widening has made of some of a history.
type Copy struct{ Table, History string }

// Copies lists those in a lane. One is abandoned unless its history is locked against writes.
func (b Branch) Copies(ctx context.Context, tx *pg.Tx, lane int) ([]Copy, error) {
	return pg.Query[Copy](ctx, tx, `
		SELECT c.oid::regclass::text, history_table
		FROM pg_class c
		JOIN cdcd.history h ON id::text = substring(relname FROM '^t(\d+)_(?:next|wide\d+)$')
		WHERE relnamespace = 'cdcd'::regnamespace AND relkind = 'r'
			AND EXISTS (SELECT FROM cdcd.target t WHERE t.history_key = h.history_key AND branch = $1 AND lane = $2)`, b, lane)
}
