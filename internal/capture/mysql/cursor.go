package mysql

import (
	"context"
	"maps"
	"time"

	"cdcd/internal/binlog"
	"cdcd/internal/binlog/ddl"
	"cdcd/internal/binlog/schema"
	"cdcd/internal/chain"
)

// Cursor is a point in the binlog, with all that is needed to read on from it. It is stored.
type Cursor struct {
	Position Position `json:"Position"`
	// Time never goes back. It is the last commit's or, on an idle source, the clock's.
	Time time.Time `json:"Time"`
	// Catalog holds the definitions as of Position. It is replaced, never changed, and is stored under CatalogKey.
	Catalog    *schema.Catalog `json:"-"`
	CatalogKey string          `json:"Catalog"`
	// Origin is the server of the last commit that was replicated, and OriginTime that commit's own time.
	Origin     uint32    `json:"Origin,omitempty"`
	OriginTime time.Time `json:"OriginTime,omitzero"`
}

// Clone returns a cursor that moves on its own.
func (c *Cursor) Clone() *Cursor {
	clone := *c
	clone.Position = c.Position.Clone()
	return &clone
}

// Pass moves the cursor past a transaction that has been examined.
func (c *Cursor) Pass(t *Transaction, move *Move) {
	c.Position.Advance(t)
	c.Time = move.Time
	c.Catalog = move.catalog
	if !move.Due.IsZero() {
		c.Origin = t.Origin
		c.OriginTime = move.Due
	}
}

// Forget marks one table's definition as unknown.
func (c *Cursor) Forget(name schema.Name) {
	if table := c.Catalog.Tables[name]; table.Known() {
		c.Catalog = c.Catalog.Clone()
		c.Catalog.Tables[name] = table.AsUnknown()
	}
}

// ForgetFamily marks as unknown a table, even one that the cursor takes for absent, and all that cascade into it.
func (c *Cursor) ForgetFamily(name schema.Name) {
	for _, member := range Family(c.Catalog, name) {
		c.Forget(member)
	}
	if c.Catalog.Tables[name] == nil {
		c.Catalog = c.Catalog.Clone()
		c.Catalog.Tables[name] = schema.NewTable(name)
	}
}

// Absorb takes in another cursor at the same position. The tables that were followed from there keep the
// definitions that they had.
func (c *Cursor) Absorb(other *Cursor, tables []schema.Name) {
	original := c.Catalog
	for _, table := range tables {
		for _, name := range Family(other.Catalog, table) {
			theirs, ours := other.Catalog.Tables[name], c.Catalog.Tables[name]
			listed := c.Catalog.Lists(name.Database)
			isAncestor := name != table
			if theirs == ours && (listed || theirs != nil) || isAncestor && ours.Known() {
				continue
			}
			if c.Catalog == original {
				c.Catalog = original.Clone()
			}
			if theirs != nil {
				c.Catalog.Tables[name] = theirs
				continue
			}
			delete(c.Catalog.Tables, name)
			// A parent is known to be absent only if its database is listed.
			if defaults, known := other.Catalog.Databases[name.Database]; known && !listed && isAncestor {
				c.Catalog.Databases[name.Database] = defaults
			}
		}
	}
	if other.Time.After(c.Time) {
		c.Time = other.Time
	}
}

// Family returns the tables that cascade into a table, and then the table.
func Family(catalog *schema.Catalog, name schema.Name) []schema.Name {
	return append(catalog.Ancestors(name), name)
}

// Offspring returns the tables that a table cascades into, and then the table.
func Offspring(catalog *schema.Catalog, name schema.Name) []schema.Name {
	return append(catalog.Descendants(name), name)
}

// forgetAll keeps only the names of a catalog, after a stretch of the binlog that cannot be read.
func forgetAll(catalog *schema.Catalog) *schema.Catalog {
	blank := schema.NewCatalog()
	blank.Triggered = catalog.Triggered
	for name, table := range catalog.Tables {
		blank.Tables[name] = table.AsUnknown()
	}
	return blank
}

// Present returns a cursor at the end of the binlog. It takes the names of the tables, and a time not to go back
// behind, from an earlier cursor if there is one.
func (s *Source) Present(ctx context.Context, earlier *Cursor) (*Cursor, error) {
	position, err := s.server.StartPosition(ctx)
	if err != nil {
		return nil, err
	}
	tick, err := s.server.Tick(ctx)
	if err != nil {
		return nil, err
	}
	if Ahead(tick.Time) {
		return nil, ErrClockAhead
	}
	cursor := &Cursor{Position: position, Time: tick.Time, Catalog: schema.NewCatalog()}
	if earlier != nil {
		cursor.Time = chain.CommitTime(earlier.Time, tick.Time, tick.Time)
		cursor.Catalog = forgetAll(earlier.Catalog)
	}
	return cursor, nil
}

// Oldest returns a cursor at the beginning of the binlog that the source still has, and no earlier than another.
func (s *Source) Oldest(ctx context.Context, earlier *Cursor) (*Cursor, error) {
	position, err := s.server.PastPurged(ctx, earlier.Position)
	if err != nil {
		return nil, err
	}
	tick, err := s.server.Tick(ctx)
	if err != nil {
		return nil, err
	}
	cursor := &Cursor{Position: position, Catalog: forgetAll(earlier.Catalog)}
	begun := tick.Time
	err = s.server.Scan(ctx, position, &tick.Head, func(t *Transaction) error {
		when := t.FileBegun
		if t.Commits {
			when = t.Committed
		}
		if when.Unix() > 0 && when.Before(begun) {
			begun = when
		}
		if t.Commits {
			return binlog.ErrStopScan
		}
		cursor.Position.Advance(t)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if Ahead(begun) {
		return nil, ErrClockAhead
	}
	cursor.Time = chain.CommitTime(earlier.Time, begun, begun)
	return cursor, nil
}

// Learn fills in what a cursor's catalog does not know, from the server's present definitions. Those that DDL has
// touched since the cursor stay unknown, because old rows must never be read with a newer definition.
func (s *Source) Learn(ctx context.Context, c *Cursor) error {
	if err := s.server.AwaitVisible(ctx, c.Position); err != nil {
		return err
	}
	present, err := s.impatient.DescribeRest(ctx, func(database string) bool {
		return c.Catalog.Lists(database) || s.Config.Covers(database)
	}, c.Catalog)
	if err != nil {
		return err
	}
	// Every table counts as unknown in this scan, so that any DDL on it shows.
	later := c.Clone()
	later.Catalog = forgetAll(present)
	maps.Copy(later.Catalog.Tables, forgetAll(c.Catalog).Tables)
	touched, err := s.lastDDL(ctx, later, nil)
	if err != nil {
		return err
	}

	learned := c.Catalog.Clone()
	if err := s.dropUnknown(ctx, learned, c.Catalog, present, touched); err != nil {
		return err
	}
	for name, table := range present.Tables {
		_, isTouched := touched[name]
		switch {
		case learned.Tables[name] != nil:
		case !isTouched:
			if forgotten := c.Catalog.Tables[name]; forgotten != nil {
				table.Inherit(forgotten)
			}
			learned.Tables[name] = table
		case !c.Catalog.Lists(name.Database):
			learned.Tables[name] = table.AsUnknown()
		}
	}
	for name, defaults := range present.Databases {
		if learned.Databases[name].Charset == "" {
			learned.Databases[name] = defaults
		}
	}
	c.Catalog = learned
	return nil
}

// dropUnknown removes from learned the unknown tables for which the server's present is the answer. A table that
// is needed, and that the account has no grant for, stays unknown rather than pass for dropped.
func (s *Source) dropUnknown(
	ctx context.Context, learned, earlier, present *schema.Catalog, touched map[schema.Name]Position,
) error {
	for name, table := range earlier.Tables {
		if _, isTouched := touched[name]; table.Known() || isTouched {
			continue
		}
		needed := s.Config.Matches(name.Database, name.Table) || earlier.Children(name) != nil
		if present.Tables[name] == nil && needed {
			hidden, err := s.impatient.Hidden(ctx, name)
			if err != nil && !binlog.IsTableError(err) {
				return err
			}
			if hidden || err != nil {
				continue
			}
		}
		delete(learned.Tables, name)
	}
	return nil
}

// lastDDL moves a cursor to the end of the binlog, and returns the position after each table's last DDL. If visit
// is not nil, it is called with each definition that DDL leaves.
func (s *Source) lastDDL(ctx context.Context, c *Cursor, visit func(*schema.Table)) (map[schema.Name]Position, error) {
	head, err := s.server.Head(ctx)
	if err != nil {
		return nil, err
	}
	last := map[schema.Name]Position{}
	err = s.server.Scan(ctx, c.Position, &head, func(t *Transaction) error {
		move, err := s.advance(ctx, c, t)
		for _, effect := range move.effects {
			if effect.Kind == ddl.Written {
				continue
			}
			last[effect.Name] = c.Position.Clone()
			if table := c.Catalog.Tables[effect.Name]; table != nil && visit != nil {
				visit(table)
			}
		}
		return err
	})
	return last, err
}

// LaterDefinitions calls visit with each definition that DDL leaves between a cursor and the end of the binlog, and
// returns that end.
func (s *Source) LaterDefinitions(ctx context.Context, from *Cursor, visit func(*schema.Table)) (Position, error) {
	at := from.Clone()
	_, err := s.lastDDL(ctx, at, visit)
	return at.Position, err
}
