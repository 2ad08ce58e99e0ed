package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"

	"cdcd/internal/chain"
	"cdcd/internal/sink/pg"
)

// Input is old rows on their way into a history. It has a transaction of its own, and so the import's connection,
// until it is committed or abandoned.
type Input struct {
	// Rows counts the rows.
	Rows int64
	tx   *pg.Tx
	sql  chain.Input
}

// NewInput begins an input whose rows have values for the given Fields.
func (m *Import) NewInput(given []int) *Input {
	in := &Input{tx: m.conn.Begin(pg.ReadCommitted), sql: chain.Input{Terms: m.table.Terms(), Given: given}}
	in.sql.Shard = m.shards.Name
	in.tx.SetZone(m.table.History().Schema.Options.Zone)
	in.tx.Queue(in.sql.Create())
	return in
}

// Abandon drops the rows.
func (in *Input) Abandon(ctx context.Context) error { return in.tx.Rollback(ctx) }

// RowError is a fault in one row of an input.
type RowError struct {
	// Row counts the rows of one Copy, from 1.
	Row   int64
	Cause string
}

func (e *RowError) Error() string { return fmt.Sprintf("row %d: %s", e.Row, e.Cause) }

var copyContext = regexp.MustCompile(`COPY given, line (\d+)(?:, column ([^:]+))?`)

// Copy adds rows in COPY's text format: the given Fields, raw values and a line number.
func (in *Input) Copy(ctx context.Context, given []int, rows io.Reader) error {
	if !slices.Equal(given, in.sql.Given) {
		return errors.New("has other columns than the day's first file, or has them in another order; export them alike")
	}
	copied, err := in.tx.CopyFrom(ctx, in.sql.Copy(), rows)
	in.Rows += copied
	refusal := pg.ServerError(err)
	if refusal == nil {
		return err
	}
	match := copyContext.FindStringSubmatch(refusal.Where)
	if match == nil {
		return err
	}
	row, _ := strconv.ParseInt(match[1], 10, 64) // it is all digits
	return &RowError{Row: row, Cause: "column " + match[2] + ": " + refusal.Message}
}

// Select adds one day of a table of daily partitions.
func (in *Input) Select(ctx context.Context, from chain.Relation, dayColumn string, day Partition) error {
	selected, err := in.tx.Exec(ctx, in.sql.Select(from, dayColumn, day.Values))
	in.Rows += selected.Affected
	return err
}

// CheckKeys refuses rows that repeat or lack a key. If they have line numbers, place says where each is.
func (in *Input) CheckKeys(ctx context.Context, place func(line int64) string) error {
	repeated, err := in.tx.Try(ctx, in.sql.IndexKey())
	if err != nil {
		return err
	}
	if repeated == nil {
		lacking, err := in.tx.Exists(ctx, in.sql.FindNullKey())
		if err != nil || !lacking {
			return err
		}
	}
	bad, err := in.tx.Exec(ctx, in.sql.FindBadKey())
	if err != nil || bad.Affected == 0 {
		return err
	}
	key, count, firstLine, lastLine := bad.Text(0), bad.Int(1), bad.Int(2), bad.Int(3)
	switch {
	case firstLine == 0:
		return fmt.Errorf("key (%s) is NULL or appears twice; keep one row for each key", key)
	case count == 1 || key == "":
		return fmt.Errorf("%s: the key is NULL; fill it in, or remove the row", place(firstLine))
	}
	return fmt.Errorf("%s: key (%s) was on %s already; keep one row for each key", place(lastLine), key, place(firstLine))
}

// Relation finds a table or view of the sink's database, by the name that SQL would use.
func (m *Import) Relation(ctx context.Context, name string) (*pg.Relation, error) {
	found, err := pg.FindRelation(ctx, m.conn.Autocommit(), name)
	if err == nil && found == nil {
		return nil, fmt.Errorf("%s is not a table in the sink's database", name)
	}
	return found, err
}

// Partition is one day of a table of daily partitions.
type Partition struct {
	Date string
	// Values are how its day column spells the day, so that only its own partition is read.
	Values []string
}

// Partitions lists the days in a relation's day column.
func (m *Import) Partitions(ctx context.Context, relation, column string) ([]Partition, error) {
	tx := m.conn.Begin(pg.ReadCommitted)
	tx.SetZone(m.table.History().Schema.Options.Zone)
	days, err := pg.Query[Partition](ctx, tx, chain.ListDays(relation, column))
	if err != nil {
		return nil, fmt.Errorf("%s: column %s: %w", relation, column, err)
	}
	if len(days) > 0 && days[0].Date == "" {
		return nil, fmt.Errorf("%s: column %s is NULL in some rows; give them a day, or remove them", relation, column)
	}
	return days, tx.Commit(ctx)
}
