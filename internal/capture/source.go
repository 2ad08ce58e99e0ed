package capture

import (
	"context"
	"log/slog"
	"maps"
	"sync/atomic"
	"time"

	"cdcd/internal/binlog"
	"cdcd/internal/binlog/ddl"
	"cdcd/internal/binlog/rowimage"
	"cdcd/internal/binlog/schema"
	"cdcd/internal/chain"
	"cdcd/internal/config"
)

// source moves cursors along the binlog. The stream and the table reads share it.
type source struct {
	server *binlog.Server
	config *config.Config
	log    *slog.Logger
	// clock is the source's time when last read, in Unix microseconds.
	clock atomic.Int64
}

func newSource(server *binlog.Server, cfg *config.Config, log *slog.Logger) *source {
	if server.FoldsCase() {
		cfg = cfg.FoldCase()
	}
	return &source{server: server, config: cfg, log: log}
}

// date returns the time of a transaction that follows the cursor.
func (s *source) date(ctx context.Context, c *cursor, t *binlog.Transaction) (time.Time, error) {
	if !t.Commits {
		return c.Time, nil
	}
	reference := t.Logged
	if reference.IsZero() {
		if reference = time.UnixMicro(s.clock.Load()); chain.Future(t.Committed, reference) {
			var err error
			if reference, err = s.server.Now(ctx); err != nil {
				return c.Time, err
			}
			s.clock.Store(reference.UnixMicro())
		}
	}
	return chain.CommitTime(c.Time, t.Committed, reference), nil
}

// advance moves a cursor past a transaction, and returns what its statements did.
func (s *source) advance(ctx context.Context, c *cursor, t *binlog.Transaction) (effects []ddl.Effect, err error) {
	if c.Time, err = s.date(ctx, c, t); err != nil {
		return nil, err
	}
	c.Position.Advance(t)
	for _, raw := range t.Statements {
		statement, err := s.server.Interpret(ctx, raw)
		if err != nil {
			return nil, err
		}
		var more []ddl.Effect
		c.catalog, more = ddl.Apply(c.catalog, statement, s.config.Covers)
		effects = append(effects, more...)
	}
	if t.Unknown != "" {
		c.catalog = forgetAll(c.catalog)
		for _, name := range c.catalog.Names() {
			effects = append(effects, ddl.Effect{Name: name, Kind: ddl.Rewritten, Reason: t.Unknown})
		}
	}
	return effects, nil
}

// forgetAll keeps only the names of a catalog, after a stretch of the binlog that cannot be read.
func forgetAll(catalog *schema.Catalog) *schema.Catalog {
	blank := schema.NewCatalog()
	for name, t := range catalog.Tables {
		blank.Tables[name] = t.Forgotten()
	}
	return blank
}

// forget marks one table of a cursor as unknown.
func (c *cursor) forget(name schema.Name) {
	if t := c.catalog.Tables[name]; t.Known() {
		c.catalog = c.catalog.Clone()
		c.catalog.Tables[name] = t.Forgotten()
	}
}

// learn fills in what a cursor's catalog does not know from the server's present
// definitions. Those that DDL has touched since the cursor stay unknown, because old
// rows must never be read with a newer definition.
func (s *source) learn(ctx context.Context, c *cursor) error {
	if err := s.server.AwaitVisible(ctx, c.Position); err != nil {
		return err
	}
	present, err := s.server.Describe(ctx, func(database string) bool {
		_, listed := c.catalog.Databases[database]
		return listed || s.config.Covers(database)
	})
	if err != nil {
		return err
	}
	head, err := s.server.Head(ctx)
	if err != nil {
		return err
	}
	// Every table counts as unknown here, so that any DDL on it shows.
	later := c.clone()
	later.catalog = forgetAll(present)
	maps.Copy(later.catalog.Tables, forgetAll(c.catalog).Tables)
	touched := map[schema.Name]bool{}
	err = s.server.Scan(ctx, c.Position, &head, func(t *binlog.Transaction) error {
		effects, err := s.advance(ctx, later, t)
		for _, e := range effects {
			touched[e.Name] = touched[e.Name] || e.Kind != ddl.Written
		}
		return err
	})
	if err != nil {
		return err
	}

	learned := c.catalog.Clone()
	for name, t := range learned.Tables {
		if !t.Known() && !touched[name] {
			delete(learned.Tables, name)
		}
	}
	for name, t := range present.Tables {
		_, listed := c.catalog.Databases[name.Database]
		switch {
		case learned.Tables[name] != nil:
		case !touched[name]:
			learned.Tables[name] = t
		case !listed:
			learned.Tables[name] = t.Forgotten()
		}
	}
	for name, defaults := range present.Databases {
		if learned.Databases[name].Charset == "" {
			learned.Databases[name] = defaults
		}
	}
	c.catalog = learned
	return nil
}

// oldest returns a cursor at the beginning of the binlog that the source still has, and no earlier than a time.
func (s *source) oldest(ctx context.Context, catalog *schema.Catalog, notBefore time.Time) (*cursor, error) {
	position, err := s.server.Oldest(ctx)
	if err != nil {
		return nil, err
	}
	tick, err := s.server.Tick(ctx)
	if err != nil {
		return nil, err
	}
	c := &cursor{Position: position, catalog: forgetAll(catalog)}
	begun := tick.Time
	err = s.server.Scan(ctx, position, &tick.Head, func(t *binlog.Transaction) error {
		when := t.Begun
		if t.Commits {
			when = t.Committed
		}
		if when.Unix() > 0 && when.Before(begun) {
			begun = when
		}
		if t.Commits {
			return binlog.ErrEnough
		}
		c.Position.Advance(t)
		return nil
	})
	c.Time = chain.CommitTime(notBefore, begun, begun)
	return c, err
}

// decoders caches row decoders for one goroutine.
type decoders struct {
	server *binlog.Server
	cache  map[decoderKey]*rowimage.Decoder
}

type decoderKey struct {
	m     *binlog.TableMap
	table *schema.Table
	// use is the view or foreign key whose columns are decoded.
	use any
}

// maxDecoders bounds the cache on a server that keeps giving tables new IDs.
const maxDecoders = 20_000

func (d *decoders) get(ctx context.Context, m *binlog.TableMap, t *schema.Table, use any, ids func() []int) (*rowimage.Decoder, error) {
	key := decoderKey{m, t, use}
	if decoder := d.cache[key]; decoder != nil {
		return decoder, nil
	}
	if !t.Known() || ids() == nil {
		return nil, rowimage.Mismatch("its definition is not known")
	}
	decoder, err := d.server.Decoder(ctx, m, t, ids())
	if err != nil {
		return nil, err
	}
	if d.cache == nil || len(d.cache) > maxDecoders {
		d.cache = map[decoderKey]*rowimage.Decoder{}
	}
	d.cache[key] = decoder
	return decoder, nil
}
