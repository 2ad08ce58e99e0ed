package catalog

import (
	"context"
	"fmt"
	"time"

	"cdcd/internal/chain"
	"cdcd/internal/sink/pg"
	"cdcd/internal/status"
)

// sourceStatusSQL has a row without a time for a source that has not been reached yet.
const sourceStatusSQL = `
	SELECT name, coalesce(s.branch, ''), coalesce(bool_and(recent), false), min(source_time),
		coalesce(extract(epoch FROM max(lag)), 0)::float8, extract(epoch FROM min(expires - source_now))::float8
	FROM cdcd.source_status s LEFT JOIN cdcd.lane_status l USING (pipeline, branch)
	WHERE pipeline = $1 AND configured
	GROUP BY 1, 2
	ORDER BY 1`

const tableStatusSQL = `
	SELECT name, branch, coalesce(source, ''), coalesce(shard, ''), source_table, coalesce(history_table, ''),
		coalesce(mode, ''), state, coalesce(reason, ''),
		coalesce(complete_through::text, ''), coalesce(first_day::text, ''), coalesce(joins::text, ''), created, unconfigured,
		coalesce(damaged, false), waiting, extract(epoch FROM lag)::float8, extract(epoch FROM expires_in)::float8, apart,
		contradictions, rows_read, rows_estimate,
		coalesce(extract(epoch FROM now() - read_began) * greatest(rows_estimate - rows_read, 0) / nullif(rows_read, 0),
			0)::bigint,
		gaps
	FROM cdcd.feed_status
	WHERE pipeline = $1
	ORDER BY source, source_table, name`

const mergedStatusSQL = `
	SELECT name, history_table, state, coalesce(complete_through::text, ''), coalesce(first_day::text, ''),
		coalesce(created, false), coalesce(last_shard, ''), coalesce(last_source, '')
	FROM cdcd.merged_status
	WHERE pipeline = $1
	ORDER BY name`

// Status returns the state of the pipeline and of each of its tables. It needs only a reader's grant, and touches
// no history.
func (p Pipeline) Status(ctx context.Context, tx *pg.Tx) (_ *status.Pipeline, err error) {
	if err := admitReader(ctx, tx); err != nil {
		return nil, err
	}
	found := &status.Pipeline{Name: string(p)}
	if found.Sources, err = pg.Query[status.Source](ctx, tx, sourceStatusSQL, p); err != nil {
		return nil, err
	}
	for i, source := range found.Sources {
		if !source.Running && source.Branch != "" {
			if found.Sources[i].Running, err = Branch(source.Branch).IsAtWork(ctx, tx); err != nil {
				return nil, err
			}
		}
	}
	if found.Tables, err = pg.Query[status.Table](ctx, tx, tableStatusSQL, p); err != nil {
		return nil, err
	}
	if found.Merged, err = pg.Query[status.Merged](ctx, tx, mergedStatusSQL, p); err != nil {
		return nil, err
	}
	found.Summarize()
	return found, nil
}

// IsAtWork reports whether each lane has committed lately, or is in the middle of a batch.
func (b Branch) IsAtWork(ctx context.Context, tx *pg.Tx) (bool, error) {
	return tx.Exists(ctx, fmt.Sprintf(
		"SELECT FROM cdcd.lane_status WHERE branch = %s HAVING bool_and(coalesce(recent OR %s, false))",
		b.literal(), pg.IsBeingWritten(string(b), "lane")))
}

// Outline returns as much of a history as a reader may know: its names, types and key. It is nil if the history has
// not been created.
func (k HistoryKey) Outline(ctx context.Context, tx *pg.Tx) (*chain.History, error) {
	rows, err := pg.Query[struct {
		ID     int
		Layout []byte
	}](ctx, tx, "SELECT id, layout FROM cdcd.outline WHERE history_key = $1", k)
	if len(rows) == 0 {
		return nil, err
	}
	history, err := chain.Decode(rows[0].ID, rows[0].Layout)
	return &history, err
}

// Measuring a table takes a lock, so for one that is not to be had, the size from its last vacuum stands in.
const activitySQL = `
	WITH locked AS MATERIALIZED (
		SELECT coalesce(indrelid, relation) AS oid FROM pg_locks LEFT JOIN pg_index ON indexrelid = relation
		WHERE mode = 'AccessExclusiveLock' AND relation IS NOT NULL),
	histories AS (
		SELECT history_key, history_table, max(complete_through) AS complete_through
		FROM cdcd.target JOIN cdcd.history USING (history_key)
		WHERE split_part(branch, '/', 1) = $1 AND history_table IS NOT NULL GROUP BY 1, 2),
	days AS (
		SELECT history_key, day, sum(opened) AS opened, sum(closed) AS closed
		FROM cdcd.target JOIN cdcd.day ON target = id WHERE split_part(branch, '/', 1) = $1 GROUP BY 1, 2)
	SELECT history_table,
		coalesce(jsonb_agg(jsonb_build_object('day', day, 'opened', opened, 'closed', closed) ORDER BY day)
			FILTER (WHERE day > complete_through + 1 - $2::int), '[]'),
		coalesce(sum(opened), 0)::bigint,
		coalesce(sum((opened - closed) * (complete_through + 2 - day)), 0)::bigint,
		(SELECT coalesce(sum(CASE WHEN c.oid IN (SELECT oid FROM locked)
				THEN greatest(relpages, 0) * current_setting('block_size')::bigint
				ELSE pg_total_relation_size(c.oid) END), 0)::bigint
			FROM pg_class c
			WHERE c.oid = ANY (to_regclass(history_table)::oid ||
				ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = to_regclass(history_table))))
	FROM histories LEFT JOIN days USING (history_key)
	GROUP BY history_key, history_table`

// Activity returns each history's, with up to so many days.
func (p Pipeline) Activity(ctx context.Context, tx *pg.Tx, days int) ([]status.Activity, error) {
	tx.WaitAtMost(100 * time.Millisecond) // for a lock that comes after the look at pg_locks
	return pg.Query[status.Activity](ctx, tx, activitySQL, p, days)
}
