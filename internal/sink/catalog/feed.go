package catalog

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"cdcd/internal/chain"
	"cdcd/internal/chain/quote"
	"cdcd/internal/change"
	"cdcd/internal/sink/pg"
)

// FeedRef is the id of a feed's row in cdcd.target, and gives access to what belongs to the feed.
type FeedRef int

// Feed is one writer of a history, as it is stored.
type Feed struct {
	Ref  FeedRef
	Name change.FeedID
	Lane int
	// State and Complete are as capture last reported them.
	State, Complete string
	// Parked is set while the lane's applier leaves the feed alone.
	Parked bool
	// Snapshot is the one that is being collected, if any.
	Snapshot *chain.Snapshot
	// HistoryKey is that of its history.
	HistoryKey HistoryKey
	Shard
}

// Afresh returns what is left of a feed once it has been reset, and has another id.
func (f *Feed) Afresh(ref FeedRef) Feed {
	return Feed{Ref: ref, Name: f.Name, Lane: f.Lane, Parked: f.Parked, HistoryKey: f.HistoryKey}
}

// Shard is what is stored of a feed that writes a merged history.
type Shard struct {
	// ShardName and Joins are those of its change.Shard.
	ShardName, Joins string
	// Binding is nil until the history has its definition.
	Binding *chain.Binding
	// Began is the day of its first content, or empty.
	Began string
	// Changes counts its rows in append mode.
	Changes int64
}

// Entry is a feed and the history that it writes.
type Entry struct {
	Feed Feed
	History
}

const feedsSQL = `
	SELECT id, name, lane, state, coalesce(to_char(complete_through, 'YYYY-MM-DD'), ''), ticket IS NOT NULL, snapshot,
		history_key, coalesce(shard, ''), coalesce(joins::text, ''), binding, coalesce(began::text, ''), changes
	FROM cdcd.target
	WHERE branch = $1 AND ($2::text[] IS NULL OR name IN (SELECT unnest($2)))`

// Entries returns the feeds that have some names, or all of the branch's.
func (b Branch) Entries(ctx context.Context, tx *pg.Tx, names ...change.FeedID) (map[change.FeedID]*Entry, error) {
	feeds, err := pg.Query[Feed](ctx, tx, feedsSQL, b, names)
	if err != nil {
		return nil, err
	}
	var keys []string
	for _, feed := range feeds {
		keys = append(keys, string(feed.HistoryKey))
	}
	histories, err := readHistories(ctx, tx, slices.Compact(keys))
	entries := map[change.FeedID]*Entry{}
	for _, feed := range feeds {
		entries[feed.Name] = &Entry{Feed: feed, History: histories[feed.HistoryKey]}
	}
	return entries, err
}

// AddFeeds enters new feeds in a lane. Their histories count as yet to be created.
func (b Branch) AddFeeds(ctx context.Context, tx *pg.Tx, names []change.FeedID, lane int) ([]*Entry, error) {
	var keys []string
	for _, name := range names {
		keys = append(keys, string(b.HistoryOf(name)))
	}
	added, err := pg.Query[struct {
		Ref  FeedRef
		Name change.FeedID
	}](ctx, tx, `INSERT INTO cdcd.target (branch, lane, name, history_key)
		SELECT $1, $2, * FROM unnest($3::text[], $4::text[])
		ON CONFLICT (branch, name) DO UPDATE SET lane = excluded.lane RETURNING id, name`, b, lane, names, keys)
	var entries []*Entry
	for _, row := range added {
		feed := Feed{Ref: row.Ref, Name: row.Name, Lane: lane, HistoryKey: b.HistoryOf(row.Name)}
		entries = append(entries, &Entry{Feed: feed})
	}
	return entries, err
}

// Introduce names the source table of a feed that was parked before its first status.
func (f FeedRef) Introduce(tx *pg.Tx, s *change.Status) {
	tx.Defer(fmt.Sprintf(`UPDATE cdcd.target SET source_table = %s, shard = %s, joins = %s
		WHERE id = %d AND (source_table IS NULL OR shard IS NULL AND %[2]s IS NOT NULL)`,
		quote.Text(s.Source), quote.TextOrNull(s.Shard.Name), quote.TextOrNull(s.Shard.Joins), f))
}

// Feeds is some feeds, whose rows one statement changes together. A history may have thousands.
type Feeds []FeedRef

func (all Feeds) String() string {
	ids := make([]string, len(all))
	for i, ref := range all {
		ids[i] = strconv.Itoa(int(ref))
	}
	return "'{" + strings.Join(ids, ",") + "}'::int[]"
}

func (all Feeds) update(tx *pg.Tx, assignments string, values ...any) {
	if len(all) > 0 {
		tx.Defer(fmt.Sprintf("UPDATE cdcd.target SET %s WHERE id = ANY (%s)", fmt.Sprintf(assignments, values...), all))
	}
}

func (f FeedRef) update(tx *pg.Tx, assignments string, values ...any) {
	Feeds{f}.update(tx, assignments, values...)
}

// SetLane notes which lane applies the feed.
func (f FeedRef) SetLane(tx *pg.Tx, lane int) { f.update(tx, "lane = %d", lane) }

// statusRow is a status as setStatusesSQL takes it.
type statusRow struct {
	ID FeedRef
	change.Status
}

const setStatusesSQL = `
	UPDATE cdcd.target SET source_table = "Source", state = "State", reason = "Reason",
		shard = "Shard" ->> 'Name', joins = ("Shard" ->> 'Joins')::date, complete_through = "Complete",
		unconfigured = "Unconfigured" IS TRUE, created = "Created" IS TRUE, waits = "Waits" IS TRUE,
		rows_read = coalesce("Read", 0), rows_estimate = coalesce("Estimate", 0), read_began = to_timestamp("Began"),
		own_time = to_timestamp("At"), own_expires = to_timestamp("Expires")
	FROM json_to_recordset(%s) s ("ID" int, "Source" text, "State" text, "Reason" text, "Shard" json, "Complete" date,
		"Unconfigured" bool, "Created" bool, "Waits" bool, "Read" bigint, "Estimate" bigint, "Began" bigint,
		"At" bigint, "Expires" bigint)
	WHERE id = ANY (ARRAY["ID"])`

// SetStatuses stores what capture reports.
func SetStatuses(tx *pg.Tx, statuses map[FeedRef]*change.Status) {
	var rows []statusRow
	for _, ref := range slices.Sorted(maps.Keys(statuses)) {
		rows = append(rows, statusRow{ref, *statuses[ref]})
	}
	if rows != nil {
		tx.Defer(fmt.Sprintf(setStatusesSQL, jsonLiteral(rows)))
	}
}

const saveShardsSQL = `
	UPDATE cdcd.target SET shard = "ShardName", joins = nullif("Joins", '')::date, binding = "Binding",
		began = nullif("Began", '')::date, changes = "Changes"
	FROM json_to_recordset(%s) s ("ID" int, "ShardName" text, "Joins" text, "Binding" jsonb, "Began" text,
		"Changes" bigint)
	WHERE id = ANY (ARRAY["ID"])`

// SaveShards stores what some feeds have in their Shard.
func SaveShards(tx *pg.Tx, feeds []*Feed) {
	type row struct {
		ID FeedRef
		Shard
	}
	var rows []row
	for _, feed := range feeds {
		rows = append(rows, row{feed.Ref, feed.Shard})
	}
	if rows != nil {
		tx.Defer(fmt.Sprintf(saveShardsSQL, jsonLiteral(rows)))
	}
}

// SetSnapshot stores the snapshot that is being collected, or with nil that there is none.
func (f FeedRef) SetSnapshot(tx *pg.Tx, snapshot *chain.Snapshot) {
	var stored json.RawMessage
	if snapshot != nil {
		stored, _ = json.Marshal(snapshot) // plain data always marshals
	}
	f.update(tx, "snapshot = %s", jsonOrNull(stored))
}

// MarkIncompleteFrom takes back that a day and those after it are complete.
func (all Feeds) MarkIncompleteFrom(tx *pg.Tx, day string) {
	all.update(tx, "complete_through = least(complete_through, '%s'::date - 1)", day)
}

const resetSQL = `
	DELETE FROM cdcd.span WHERE target = %[1]d;
	DELETE FROM cdcd.gap WHERE target = %[1]d;
	DELETE FROM cdcd.day WHERE target = %[1]d;
	DELETE FROM cdcd.scrutiny WHERE target = %[1]d;
	DELETE FROM cdcd.piece WHERE target = %[1]d;
	DELETE FROM cdcd.history WHERE id = %[1]d AND merged_name IS NULL;
	UPDATE cdcd.target SET id = DEFAULT, source_table = NULL, state = DEFAULT, reason = NULL, unconfigured = false,
		complete_through = NULL, created = false, waits = false, own_time = NULL, own_expires = NULL, snapshot = NULL,
		shard = NULL, joins = NULL, binding = NULL, began = NULL, changes = 0
	WHERE id = %[1]d
	RETURNING id`

// Reset removes all that the catalog says of the feed and, unless that is merged, of its history.
// The row stays, unseen, since the feed may be
// parked and have more steps to come. It gets a new id, in case a user has kept tables that are named after the old.
func (f FeedRef) Reset(ctx context.Context, tx *pg.Tx) (FeedRef, error) {
	reset, err := tx.Exec(ctx, fmt.Sprintf(resetSQL, f))
	if err != nil {
		return 0, err
	}
	return FeedRef(reset.Int(0)), nil
}
