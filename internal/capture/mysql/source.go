// Package mysql is what capture asks of a MySQL source, in capture's own terms: cursors that move along the binlog,
// rows as changes of a projection, snapshots as of a cursor, and evidence on what DDL did. It knows nothing of
// feeds or of stored state, and it is the only user of package binlog.
package mysql

import (
	"context"
	"errors"
	"sync"
	"time"

	"cdcd/internal/binlog"
	"cdcd/internal/binlog/schema"
	"cdcd/internal/capture/projection"
	"cdcd/internal/config"
)

// What capture passes on, or stores, as binlog has it.
type (
	// Position is a point in the binlog.
	Position = binlog.Position
	// FileOffset is the file and offset of a Position.
	FileOffset = binlog.FileOffset
	// Tick is a sample of the source's clock, position and settings.
	Tick = binlog.Tick
	// Logging says what the source keeps out of its binlog.
	Logging = binlog.Logging
	// Transaction is one transaction of the binlog.
	Transaction = binlog.Transaction
	// Rows is one rows event of a Transaction.
	Rows = binlog.Rows
	// Identity says which server a source is.
	Identity = binlog.Identity
	// Size is the server's estimate for a table.
	Size = binlog.Size
)

// How the source's server started, if it did just before a Transaction.
const (
	NoRestart  = binlog.NoRestart
	AfterCrash = binlog.AfterCrash
)

// ErrPurged says that the source no longer has the binlog from a position.
var ErrPurged = binlog.ErrPurged

// Source is one server, as one configuration sees it. It is safe for concurrent use.
type Source struct {
	// Config matches names in any letter case if the server does.
	Config *config.Config

	server *binlog.Server
	// impatient is the same server with a short lock timeout, for what the stream itself waits on.
	impatient *binlog.Server
	dater     *dater
	// locked holds the names of the tables that were locked when a lookahead last asked for them.
	locked sync.Map
}

// Connect opens a source, whatever its settings are.
func Connect(ctx context.Context, cfg *config.Config) (*Source, error) {
	server, err := binlog.Connect(ctx, cfg.Source)
	if err != nil {
		return nil, err
	}
	if server.FoldsCase() {
		cfg = cfg.FoldCase()
	}
	return &Source{
		Config:    cfg,
		server:    server,
		impatient: server.WithoutLockWait(),
		dater:     &dater{server: server, config: cfg},
	}, nil
}

// Open opens a source, and refuses one that cannot be followed.
func Open(ctx context.Context, cfg *config.Config) (*Source, error) {
	source, err := Connect(ctx, cfg)
	if err != nil {
		return nil, err
	}
	problems, err := source.Problems(ctx)
	if err := errors.Join(append(problems, err)...); err != nil {
		source.Close()
		return nil, err
	}
	return source, nil
}

// Close disconnects.
func (s *Source) Close() {
	s.impatient.Close()
	s.server.Close()
}

// Problems returns the settings and missing grants that keep the source from being followed.
func (s *Source) Problems(ctx context.Context) ([]error, error) { return s.server.Check(ctx) }

// Advice returns the settings that are unwise.
func (s *Source) Advice(now Tick) []error { return s.server.Advice(now) }

// Variables returns the server's settings.
func (s *Source) Variables() map[string]string { return s.server.Variables }

// Retention returns how long the source keeps its binlog; 0 if for ever.
func (s *Source) Retention() time.Duration { return s.server.Retention() }

// GrantSelect returns the statement that lets the source account read a table, given quoted.
func (s *Source) GrantSelect(table string) string { return s.server.GrantSelect(table) }

// Identify says which server it is.
func (s *Source) Identify(ctx context.Context) (Identity, error) { return s.server.Identify(ctx) }

// Head returns the end of the binlog.
func (s *Source) Head(ctx context.Context) (Position, error) { return s.server.Head(ctx) }

// Resume returns a stored position as this server spells it. It fails with ErrPurged, or with a change.Refusal if
// the position comes from another server.
func (s *Source) Resume(ctx context.Context, stored Position) (Position, error) {
	return s.server.Resume(ctx, stored)
}

// Tick samples the source.
func (s *Source) Tick(ctx context.Context) (Tick, error) {
	tick, err := s.server.Tick(ctx)
	if err == nil {
		s.dater.observe(tick)
	}
	return tick, err
}

// Size estimates a table. Of one that is locked or broken, it assumes the engine that promises least.
func (s *Source) Size(ctx context.Context, name schema.Name) (Size, error) {
	size, err := s.impatient.Size(ctx, name)
	if binlog.IsTableError(err) {
		return Size{Volatile: true}, nil
	}
	return size, err
}

// Describe returns the present definitions in the databases that the configuration covers.
func (s *Source) Describe(ctx context.Context) (*schema.Catalog, error) {
	return s.impatient.Describe(ctx, s.Config.Covers)
}

// AbsentReason says what to do about a table that the source does not show.
func (s *Source) AbsentReason(name schema.Name) string {
	return "no such table at the source; correct the name, or run " + s.GrantSelect(name.Quote())
}

// CheckReadable refuses a table if the account cannot read its definition, or that of an ancestor.
func (s *Source) CheckReadable(present *schema.Catalog, table schema.Name) error {
	for _, name := range Family(present, table) {
		if definition := present.Tables[name]; definition != nil && !definition.Known() {
			return projection.Unfollowablef("the definition of %s cannot be read; "+
				"if no session has it locked and CHECK TABLE finds it sound, run %s", name, s.GrantSelect(name.Quote()))
		}
	}
	return nil
}
