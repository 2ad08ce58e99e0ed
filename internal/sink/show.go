package sink

import (
	"context"
	"fmt"
	"strings"

	"cdcd/internal/change"
	"cdcd/internal/config"
)

// Chain is the versions of one key, oldest first.
type Chain struct {
	// Columns names the values of each version. The first two are its bounds.
	Columns  []string
	Versions [][]*string
}

// Chain reads the versions of the key whose columns hold the given values.
func (s *Sink) Chain(ctx context.Context, name string, key []string) (*Chain, error) {
	s.begin("REPEATABLE READ")
	t, err := s.history(ctx, name)
	if err != nil {
		return nil, err
	}
	names := each(t.Shape.Key, " ", func(i int) string { return t.Shape.Columns[i].Name })
	if len(key) != len(t.Shape.Key) {
		return nil, config.Errorf("the key of %s has %d columns (%s), and %d values were given", name, len(t.Shape.Key), names, len(key))
	}
	c := &Chain{Columns: []string{t.Shape.Options.Names.ValidFrom, t.Shape.Options.Names.ValidTo}}
	for _, column := range t.Columns {
		c.Columns = append(c.Columns, column.Name)
	}
	r, err := s.exec(ctx, "SET LOCAL TimeZone = "+literal(t.Shape.Options.Zone), fmt.Sprintf("SELECT %s FROM %s WHERE %s ORDER BY 1",
		each(c.Columns, ", ", func(name string) string { return identifier(name) }), t.qualified(),
		each(indexes(len(key)), " AND ", func(n int) string {
			column, value := t.live(t.Shape.Key[n]), key[n]
			if hex, ok := strings.CutPrefix(value, "0x"); ok && column.Type == change.Bytea {
				value = `\x` + hex
			}
			return identifier(column.Name) + " = " + literal(value)
		})))
	if strings.HasPrefix(errorCode(err), "22") {
		return nil, config.Errorf("the key of %s is (%s): %s", name, names, serverError(err).Message)
	} else if err != nil {
		return nil, err
	}
	for _, row := range r.rows {
		version := make([]*string, len(row))
		for i, value := range row {
			if value != nil {
				version[i] = new(string(value))
			}
		}
		c.Versions = append(c.Versions, version)
	}
	return c, s.run(ctx, "COMMIT")
}

// Activity is what a table's history has done, and what it saves.
type Activity struct {
	Name string
	// Days holds the most recent days with changes, oldest first.
	Days []Day
	// Versions counts the rows of the history, and Copies those that daily snapshots would have taken.
	Versions, Copies int64
	Bytes            int64
}

// Day tallies the versions that began and ended on one day.
type Day struct {
	Day            string
	Opened, Closed int64
}

// Activity returns each table's, with up to so many days.
func (s *Sink) Activity(ctx context.Context, days int) ([]Activity, error) {
	return query[Activity](ctx, s, `
		SELECT name, coalesce(jsonb_agg(jsonb_build_object('Day', day, 'Opened', opened, 'Closed', closed) ORDER BY day)
				FILTER (WHERE day > complete_through + 1 - $2::int), '[]'),
			coalesce(sum(opened), 0)::bigint, coalesce(sum((opened - closed) * (complete_through + 2 - day)), 0)::bigint,
			(SELECT coalesce(sum(pg_total_relation_size(relid)), pg_total_relation_size(to_regclass(history_table)), 0)::bigint
				FROM pg_partition_tree(to_regclass(history_table)))
		FROM cdcd.target LEFT JOIN cdcd.day ON target = id WHERE pipeline = $1 GROUP BY id`, s.pipeline, days)
}
